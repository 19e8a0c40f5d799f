"""Running models: importance sampling, adaptive inference and batches."""
