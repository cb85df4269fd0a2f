"""Correspondences between the local features of images."""
