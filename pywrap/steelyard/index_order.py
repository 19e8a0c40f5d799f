"""Rejects pandas objects that would be paired by position although their indexes are in different orders."""

from typing import Any

from .errors import ModelError


def has_index(data: Any) -> bool:
    """Whether `data` is a pandas Series or DataFrame."""
    return hasattr(data, "iloc")


def check_index_order(first: Any, second: Any) -> None:
    """Raise if both are pandas objects with the same index labels in different orders."""
    if not (has_index(first) and has_index(second)):
        return
    left, right = first.index, second.index
    if left is right or len(left) != len(right) or left.nlevels != right.nlevels or left.equals(right):
        return
    if left.isin(right).all() and right.isin(left).all():
        raise ModelError(
            f"{_describe_data(first)} and {_describe_data(second)} have the same index labels in different orders "
            f"({left[:3].tolist()!r:.60} and {right[:3].tolist()!r:.60} first), but rows are paired by position. "
            "Align them with .reindex(other.index), or pass .to_numpy() if their positions correspond"
        )


def _describe_data(data: Any) -> str:
    if data.ndim == 2:
        return "a DataFrame"
    return "a Series" if data.name is None else f"the Series {data.name!r:.40}"
