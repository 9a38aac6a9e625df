"""One loop for every method and task. It needs only torch, NumPy and pydantic."""
