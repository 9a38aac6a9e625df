"""Layers with the weights and results of torch's own, which take less time on a CPU."""
