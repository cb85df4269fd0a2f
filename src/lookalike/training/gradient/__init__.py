"""Training by gradient descent: sampling, augmentation, losses and the one loop."""
