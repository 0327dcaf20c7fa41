"""The tensors that hold the `__constant__` and `__device__` variables of C++."""

from __future__ import annotations

from dataclasses import replace

from playground.ir.program import Program
from playground.ir.types import DeviceVariable

from .arrays import describe
from .binding import Arguments
from .storage import Recipe
from .tensors.tensor import Tensor, new_tensor


def tensor_of(variable: DeviceVariable) -> Tensor:
    if variable.tensor is None:
        assert variable.initial is not None
        variable.tensor = new_tensor(variable.shape, variable.dtype, Recipe(variable.initial.flatten))
    tensor: Tensor = variable.tensor
    return tensor


def add_variables(arguments: Arguments, program: Program) -> None:
    for name, variable in program.device_variables.items():
        arguments.others[name] = tensor = tensor_of(variable)
        arguments.arrays[name] = replace(describe(name, None, tensor.reshape(-1)), given_shape=variable.shape)
