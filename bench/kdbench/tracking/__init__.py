"""All that touches MLflow, and the records that are kept there."""
