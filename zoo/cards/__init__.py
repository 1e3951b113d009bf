"""Model cards and catalogue summaries, rendered from a config. This package does not import torch.

The prose is in `templates/`. Each kind of model has a template and a `SpecView`, which `kinds.py` looks up.
"""
