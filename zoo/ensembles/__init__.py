"""Ensembles on disk: their files, streams, configuration identities and reweighting factors."""
