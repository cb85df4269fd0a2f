"""Local features: one vector for each patch of an image."""

from lookalike.models.builtin import prepare_builtin
from lookalike.models.encoder import Encoder


class PatchEncoder(Encoder):
    """Its output is (rows, columns, dimensions), on a grid that covers the whole image evenly.

    Each patch has length 1, and is three layers of the network side by side.
    """

    output_name = "patches"


def load_patch_encoder(device: str = "auto") -> PatchEncoder:
    return PatchEncoder(prepare_builtin("patches"), device)
