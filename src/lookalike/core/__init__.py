"""Infrastructure that knows nothing about images or models."""
