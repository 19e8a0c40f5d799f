"""The likelihood of a sample's quantiles, mean and standard deviation."""

from .summary import Summary

__all__ = ["Summary"]
