"""The training of shift fields (arXiv:2309.00600)."""
