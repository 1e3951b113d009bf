"""The equations of the two papers in plain PyTorch.

The compiled operators in `wilsonzoo.kernels` take these functions as their definitions. The definition is the
reference of the kernel's tests, and runs instead of the kernel in float64 and on devices without kernels.

- `interpolators`: the layers and the correlation matrix of arXiv:2604.07226.
- `deformation`: the deformed observable of arXiv:2309.00600.

The loss functions have no kernels. They are in `wilsonzoo.trainers.lines.loss` and `wilsonzoo.trainers.shifts.loss`.
"""
