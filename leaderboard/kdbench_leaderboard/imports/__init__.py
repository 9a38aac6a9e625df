"""Predictions from another workspace or framework."""
