"""Frozen, validated descriptions of models, recipes and runs. No torch, no I/O."""
