"""All plots, in one style."""
