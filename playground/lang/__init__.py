"""The built-ins of the kernel languages, with their signatures and meanings, for editors and `help`.

Kernels find them by name, so no import is needed in a cell. The compiler gives them their meaning:
outside a kernel they cannot be called.
"""

from ._stand_ins import stand_ins

globals().update(_exports := stand_ins())
__all__ = sorted(_exports)  # noqa: PLE0605
