"""Draws with matplotlib. It takes validated arguments, and reads quantities through the `PlottedQuantity` protocol."""
