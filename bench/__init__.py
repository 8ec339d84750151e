"""Benchmarks from SQL. `make bench` runs them, and the tests share their loaders."""
