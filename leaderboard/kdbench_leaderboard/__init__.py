"""Standings and their statistics, from what MLflow holds."""
