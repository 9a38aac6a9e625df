"""Help with writing a plugin: a file to start from, and a quick test of it."""
