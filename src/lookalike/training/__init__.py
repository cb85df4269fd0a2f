"""From a data set to a calibrated model. Only `gradient` needs the `train` extra."""

from lookalike.training.pipeline import train

__all__ = ["train"]
