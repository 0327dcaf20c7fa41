"""Notices when the `other` of a Triton kernel's masked load changes the result of a reduction.

The result is still Triton's. Whether `other=0` is harmless depends on the data, so only a run can tell.
"""

from __future__ import annotations

from functools import reduce

import numpy as np

from playground.analysis.masked_reductions import MaskedReduction
from playground.diagnostics import Label, MaskWarning
from playground.ir import ops
from playground.ir.types import Array

from .arithmetic import whole
from .lanes import both, first_true
from .machine import Machine

# A smaller share of a sum may be meant as nothing, as exp(-50) is.
_NEGLIGIBLE = 1e-6


def watch(m: Machine, site: MaskedReduction) -> None:
    warnings, combine = m.simulation.findings.warnings, site.reduce.combine
    axis = tuple(each + 2 for each in site.axes)
    has_data = reduce(np.logical_or, (whole(m, load.access.mask) for load in site.loads))
    if site.loads[0].span in warnings or has_data.all():
        return
    tile, has_data = np.broadcast_arrays(whole(m, site.tile), has_data)
    tile = tile if tile.dtype.kind == "f" and tile.itemsize > 2 else tile.astype(np.float64)
    ufunc, identity = {"max": (np.fmax, -np.inf), "min": (np.fmin, np.inf), "add": (np.add, 0)}[combine]

    def combined(where: Array) -> Array:
        return np.asarray(ufunc.reduce(tile, axis, where=where, initial=identity, keepdims=True))

    padding = combined(~has_data)
    if (padding == identity).all():
        return
    right = combined(has_data)
    if site.earlier is not None:
        right = ufunc(right, ufunc.reduce(whole(m, site.earlier).astype(tile.dtype), axis, keepdims=True))
    given = ufunc(right, padding)
    differs = np.abs(given - right) > (_NEGLIGIBLE * np.abs(right) if combine == "add" else 0)
    # A row with no data at all is masked again when it is stored.
    if (spoilt := both(m.active, differs & has_data.any(axis, keepdims=True))).any():
        at = first_true(spoilt)
        results = (float(np.broadcast_to(each, spoilt.shape)[at]) for each in (given, right))
        warnings[site.loads[0].span] = _warning(m, site, m.who(at), *results)


def _warning(m: Machine, site: MaskedReduction, who: str, given: float, right: float) -> MaskWarning:
    load, combine = site.loads[0], site.reduce.combine
    call = "tl.sum" if combine == "add" else f"tl.{combine}"
    # Softmax needs the same repair whether its maximum or its sum shows the mistake.
    sites = m.simulation.masked_reductions.values()
    extremes = [each.reduce.combine for each in sites if load in each.loads and each.reduce.combine != "add"]
    replace = "replace those elements first, with tl.where(mask, x, {})"
    if not extremes:
        hint = f"{replace.format('0.0')}."
    else:
        neutral = _neutral(load, extremes[0])
        hint = f"Load with other={neutral}, which never wins a {extremes[0]}, or {replace.format(neutral)}."
    held = "`other`" if load.padding.constant is None else f"`other`, which is {load.padding.constant:g}"
    return MaskWarning(
        f"the masked-off elements of {load.access.view.name} change the result of {call}",
        Label(load.span, f"where the mask is false, this gives {held}"),
        Label(site.reduce.span, f"in {who} it is {given:g}, and without those elements {right:g}"),
        hint=f"{hint[0].upper()}{hint[1:]}\nTriton gives the same result.",
    )


def _neutral(load: ops.Load, combine: str) -> str:
    dtype = load.result.dtype
    if dtype.is_float:
        return '-float("inf")' if combine == "max" else 'float("inf")'
    return str(dtype.lowest if combine == "max" else dtype.highest)
