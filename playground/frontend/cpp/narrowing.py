"""Finds the arrays that a kernel must be given in a narrower dtype than their parameters have.

    __global__ void k(unsigned* words) { ((char*)words)[threadIdx.x] = 1; }

The proof and the simulator know who writes each element, and not each byte. So here the elements are bytes.
"""

from __future__ import annotations

import copy

from playground.diagnostics import CompileError
from playground.frontend.core import specialise
from playground.frontend.core.lookup import Dependencies
from playground.ir.signature import Signature

from . import nodes
from .errors import NarrowStore
from .functions import CppDefinition
from .reading import carrier
from .reading.objects import kinds_in


def with_narrow_arrays(kernel: CppDefinition) -> CppDefinition:
    """The kernel itself, unless that lets it be read. Each trial build finds one such array."""
    if kernel.is_template or kernel.definition.errors or not _casts_to_narrower(kernel):
        return kernel
    trial = copy.copy(kernel)
    while True:
        try:
            header = specialise.header_of(trial, Dependencies())
            facts = tuple(filter(None, map(specialise.annotated_facts, header.parameters)))
            specialise.specialise(trial, header, Signature(facts), Dependencies())
        except NarrowStore as store:
            if trial.passed_as.get(store.array) is store.dtype:
                return kernel
            trial.passed_as = trial.passed_as | {store.array: store.dtype}
        except CompileError:
            return kernel
        else:
            return trial


def _casts_to_narrower(kernel: CppDefinition) -> bool:
    """Most kernels do not, and are spared the trials."""
    for node in nodes.walk([each.body for each in (kernel.function, *kernel.definition.reached)]):
        if isinstance(node, nodes.Convert | nodes.Member):
            old, new = (getattr(type_, "pointee", type_) for type_ in (node.operand.type, node.type))
            is_cast = isinstance(node, nodes.Member) or new is not node.type
            is_data = kinds_in(old) and kinds_in(new)
            if is_cast and (old is nodes.VOID or (is_data and new.alignment < carrier(old).itemsize)):
                return True
    return False
