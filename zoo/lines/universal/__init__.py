"""One interpolator for a range of lattice spacings, every r and all channels. `operators` ties the parts together."""
