"""The rows of the benchmark. Each module has a TITLE and a list of JOBS."""
