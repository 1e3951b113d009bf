"""From correlation matrices to energies, and the result types.

`__init__.pyi` lists the public names. Each is imported on first use, so `notation` is usable without NumPy and SciPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
