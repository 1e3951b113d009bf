"""Applying a model to an ensemble, and the directory that stores the results."""
