"""What every runtime provides."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

type Outputs = dict[str, NDArray[np.float32]]  # The first axis of each array is the batch.


class Runtime(Protocol):
    """Threads may share one."""

    precision: str
    # With 1, each decoding thread runs its own images. Otherwise they are gathered into batches.
    batch_size: int

    def run(self, batch: NDArray[np.generic]) -> Outputs:
        """Run the network on a batch of any length."""
