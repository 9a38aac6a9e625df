"""Nested tuning: one study for each row and fold, scored on validation data only."""
