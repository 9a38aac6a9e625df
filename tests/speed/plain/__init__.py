"""The baselines: what a competent user would write. Each is a program of its own."""
