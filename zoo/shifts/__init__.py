"""Shift fields that deform the path integral (arXiv:2309.00600)."""
