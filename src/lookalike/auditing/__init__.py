"""Finding what would make a good score on a data set false."""

from lookalike.auditing.problems import Problem, audit, find_model_free_problems

__all__ = ["Problem", "audit", "find_model_free_problems"]
