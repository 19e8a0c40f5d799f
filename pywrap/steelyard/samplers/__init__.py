"""Algorithms that sample a log density. They know no model, and return records of arrays."""
