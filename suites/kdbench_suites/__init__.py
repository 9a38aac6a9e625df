"""The built-in tasks, each with its readers, simulator and suites."""
