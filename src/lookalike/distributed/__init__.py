"""Embedding in this process or, given an address, on a Ray cluster."""

from lookalike.distributed.embedding_files import EmbeddingOutput, write_embeddings
from lookalike.distributed.ray_cluster import stream_encoded

__all__ = ["EmbeddingOutput", "stream_encoded", "write_embeddings"]
