"""Kernels, their algebra and their averages over groups."""

import lazy_loader

# `Kernel` makes kernels of the classes in these modules, which are themselves its subclasses.
__getattr__, __dir__, _ = lazy_loader.attach(__name__, ["algebra", "averaged", "patches"])
