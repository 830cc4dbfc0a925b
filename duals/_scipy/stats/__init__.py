"""Rules for scipy.stats, nearly all of which is Python on top of scipy.special and scipy.linalg."""

from duals._scipy.stats import multivariate, pearson, univariate

__all__ = ["multivariate", "pearson", "univariate"]
