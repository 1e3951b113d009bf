"""Long physics studies. Run a module with `PYTHONPATH=tests python -m studies.NAME`."""
