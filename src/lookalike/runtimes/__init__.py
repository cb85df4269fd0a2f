"""A graph and a batch in, named outputs out. Only `pytorch` imports PyTorch."""

from lookalike.runtimes.protocol import Outputs, Runtime

__all__ = ["Outputs", "Runtime"]
