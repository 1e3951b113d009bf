"""The training of Wilson-line interpolators (arXiv:2604.07226)."""
