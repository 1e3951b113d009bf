"""Point groups, their representations, and the projection of weights onto equivariant maps."""
