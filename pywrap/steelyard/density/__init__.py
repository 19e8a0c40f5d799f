"""A model as a log density: expectations over `given`, transforms and centring."""
