"""The commands as Python functions that return DataFrames.

Each imports what it needs when it is called, so that a leaderboard never waits for torch.
"""
