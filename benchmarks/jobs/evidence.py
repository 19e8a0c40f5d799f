"""The rows of hierarchies.py with the defaults of `infer`, which compute the evidence. The peers compute none."""

from .hierarchies import build_jobs

TITLE = "Hierarchies with the evidence, in least ESS per second"
JOBS = build_jobs("with the evidence", 1)
