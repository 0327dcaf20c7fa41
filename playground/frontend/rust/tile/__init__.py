"""The dialect of cutile-rs, for %%tile cells. Importing the modules below fills its table."""

from . import algebra, arithmetic, mapped, messages, pointers, tensors
from .hooks import DIALECT

__all__ = ["DIALECT", "algebra", "arithmetic", "mapped", "messages", "pointers", "tensors"]
