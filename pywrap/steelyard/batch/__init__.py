"""Many fits in one call, with checkpoints."""
