"""Kernels of the gauge-equivariant layers."""
