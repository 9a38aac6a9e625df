"""Networks from an input to a feature vector, one file for each family."""
