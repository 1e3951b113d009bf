"""Compare and time models on the same configurations."""
