"""Timings of the features. Run a module with `PYTHONPATH=tests python -m benchmarks.NAME`."""
