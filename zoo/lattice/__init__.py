"""Gauge fields, paths, smearing and the heat bath."""
