"""Forecasting seizures from scalp EEG, with one model for each patient."""
