"""Executors, serialization and progress bars. This package imports nothing from the layers above it."""
