"""Ways to train, one file each, and the codings and base classes that they share."""
