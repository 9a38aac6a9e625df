"""From a suite to a graph of jobs, and from there to predictions in the workspace."""
