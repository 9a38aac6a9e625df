"""Benchmarks. Each times kdbench beside a baseline, or beside itself on a tenth of the input."""
