"""The learning rate over a run."""

WARM_UP_FRACTION = 0.15


def compute_triangle_rate(progress: float) -> float:
    """Return the fraction of the peak rate at `progress`, from 0 to 1."""
    return max(min(progress / WARM_UP_FRACTION, (1 - progress) / (1 - WARM_UP_FRACTION)), 0)
