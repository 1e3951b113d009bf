"""Compiled kernels and their torch operators, with the memory layout and site algebra that they use."""
