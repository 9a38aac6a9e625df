"""Finding recordings and their seizures, one file for each layout."""
