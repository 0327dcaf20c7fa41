"""Runs a kernel with real Triton: on a GPU, or in its interpreter. The arguments are NumPy arrays."""

import importlib.util
from unittest import mock

import numpy as np


class Pointer:
    """All that Triton asks of a tensor."""

    def __init__(self, address, dtype):
        self.address, self.dtype = address, dtype.name

    def data_ptr(self):
        return self.address


def load(source, path, interpreted=False):
    """The module of this source. Triton reads its functions from a file."""
    import triton

    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.interpret = interpreted
        spec.loader.exec_module(module)
    return module


def on_gpu(launch, *args, **kwargs):
    import cupy

    copies = {id(each): cupy.asarray(each.view(np.uint8)) for each in args if isinstance(each, np.ndarray)}
    launch(*(Pointer(copies[id(a)].data.ptr, a.dtype) if id(a) in copies else a for a in args), **kwargs)
    for each in args:
        if id(each) in copies:
            each.view(np.uint8)[...] = copies[id(each)].get()


def in_interpreter(launch, *args, **kwargs):
    """The functions of `tl` that are written in Triton were made for its compiler, when it was imported."""
    from triton.runtime import interpreter, jit

    def call(function, *given, **named):
        return interpreter.InterpretedFunction(function.fn)(*given, **named)

    with (
        mock.patch.object(interpreter.GridExecutor, "_init_args_hst", lambda _, args, kwargs: (args, kwargs)),
        mock.patch.object(interpreter.GridExecutor, "_restore_args_dev"),
        mock.patch.object(jit.JITFunction, "__call__", call),
        np.errstate(all="ignore"),
    ):
        launch(*(Pointer(a.ctypes.data, a.dtype) if isinstance(a, np.ndarray) else a for a in args), **kwargs)
