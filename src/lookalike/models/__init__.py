"""Model directories and their encoders. PyTorch is imported only to run on a GPU."""

from lookalike.models.comparison import Comparison
from lookalike.models.embeddings import Embeddings
from lookalike.models.loading import load
from lookalike.models.manifest import Epoch, Manifest, TrainingRecord
from lookalike.models.model import Model
from lookalike.models.patch_encoder import PatchEncoder, load_patch_encoder

__all__ = [
    "Comparison",
    "Embeddings",
    "Epoch",
    "Manifest",
    "Model",
    "PatchEncoder",
    "TrainingRecord",
    "load",
    "load_patch_encoder",
]
