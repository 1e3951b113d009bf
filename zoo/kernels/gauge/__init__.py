"""Kernels on gauge links: paths, projection, updates, link integrals, gauge fixing and statistics."""
