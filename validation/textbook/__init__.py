"""Textbook models in the form a user would write them, on seeded synthetic data."""

from . import curves, hierarchies, indicators  # noqa: F401
from .truth import TEXTBOOK

__all__ = ["TEXTBOOK"]
