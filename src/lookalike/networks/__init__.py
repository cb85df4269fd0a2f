"""The PyTorch networks. They need the `train` extra."""

from lookalike.networks.backbones import FROM_SCRATCH, Backbone, is_known_backbone, load_backbone
from lookalike.networks.network import Network

__all__ = ["FROM_SCRATCH", "Backbone", "Network", "is_known_backbone", "load_backbone"]
