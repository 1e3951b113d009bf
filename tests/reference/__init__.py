"""Physics that is independent of the package: plain float64 lattice code, and results of other codes."""
