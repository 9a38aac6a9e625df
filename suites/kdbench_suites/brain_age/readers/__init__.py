"""Finding scans and their ages, one file for each layout."""
