"""Kernels that measure correlators and deformed loops."""
