"""What warp-level requests cost: 32-byte sectors in global memory, passes over the banks in shared memory.
Constant memory takes a pass for each different address.

A request is a row of byte addresses, one for each element that it moves, with -1 for those it does not.
Where a lane moves a vector, its elements are neighbours in the row. `kind` is "load", "store" or "atomic".
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from playground.ir.types import WARP_SIZE, Array

SECTOR_BYTES = 32
WORD_BYTES = 4
BANKS = 32
PASS_BYTES = BANKS * WORD_BYTES


@dataclass(frozen=True)
class Service:
    """How memory serves one request."""

    # Sectors or passes.
    count: int
    # The fewest that could carry the same bytes.
    ideal: int
    # For each lane, its pass, or its sector's place among those fetched. From 0; -1 for an idle lane.
    served_in: tuple[int, ...]
    # Wide words go to the banks by half or quarter warps. Only lanes of one such group can conflict.
    group_lanes: int = WARP_SIZE


def serve(request: Array, itemsize: int, space: str, kind: str) -> Service:
    """How one request is served. A vector may be given as one address, with its whole width as `itemsize`."""
    request = np.asarray(request, np.int64).reshape(1, -1)
    lanes, lane_bytes = _by_lane(request, itemsize)
    count, ideal = (int(each[0]) for each in costs(request, itemsize, space, kind))
    active = lanes[0] >= 0
    if space != "shared":
        granules = lanes[0] // (SECTOR_BYTES if space == "global" else 1)
        places = np.searchsorted(np.unique(granules[active]), granules)
        return Service(count, ideal, tuple(np.where(active, places, -1).tolist()))
    group_lanes, width = int(_group_lanes(lanes, lane_bytes, kind)[0]), max(lane_bytes, WORD_BYTES)
    served_in, first_pass = [-1] * WARP_SIZE, 0
    for start in range(0, WARP_SIZE, group_lanes):
        stacks: dict[int, list[int]] = {}
        for lane in start + np.flatnonzero(active[start : start + group_lanes]):
            word = int(lanes[0, lane]) // width
            stack = stacks.setdefault(word % (PASS_BYTES // width), [])
            if kind == "atomic" or word not in stack:
                stack.append(word)
            served_in[lane] = first_pass + (len(stack) - 1 if kind == "atomic" else stack.index(word))
        first_pass += max(map(len, stacks.values()), default=0)
    return Service(count, ideal, tuple(served_in), group_lanes)


def costs(requests: Array, itemsize: int, space: str, kind: str) -> tuple[Array, Array]:
    """For each request, its sectors or passes, and the fewest that could carry the same bytes."""
    if space == "shared":
        return _passes(requests, itemsize, kind)
    if space == "constant":
        _, first = _distinct(_by_lane(requests, itemsize)[0], 1)
        return first.sum(axis=1), np.asarray(first.any(axis=1), np.int64)
    addresses, first = _distinct(requests, 1)
    if kind == "atomic":
        lanes = np.count_nonzero(addresses >= 0, axis=1)
        return _atomic_sectors(addresses, first), -(-lanes * itemsize // SECTOR_BYTES)
    sectors = np.count_nonzero(np.diff(addresses // SECTOR_BYTES, axis=1, prepend=-1), axis=1)
    return sectors, -(-np.count_nonzero(first, axis=1) * itemsize // SECTOR_BYTES)


def _atomic_sectors(addresses: Array, first: Array) -> Array:
    """A sector is sent n times, where n is the most lanes that update one of its elements. Rows are
    sorted."""
    at = np.arange(addresses.shape[1])
    repeat = at - np.maximum.accumulate(np.where(first, at, 0), axis=1)
    trips = np.where(addresses < 0, -1, addresses // SECTOR_BYTES * len(at) + repeat)
    return np.asarray(np.count_nonzero(_distinct(trips, 1)[1], axis=1))


def count_sectors(requests: Array) -> int:
    return int(np.count_nonzero(_distinct(requests, SECTOR_BYTES)[1]))


def _passes(requests: Array, itemsize: int, kind: str) -> tuple[Array, Array]:
    lanes, lane_bytes = _by_lane(requests, itemsize)
    sizes = _group_lanes(lanes, lane_bytes, kind)
    passes, ideal = np.zeros((2, len(lanes)), np.int64)
    for size in np.unique(sizes):
        chosen = sizes == size
        tallest = _tallest_stacks(lanes[chosen].reshape(-1, size), max(lane_bytes, WORD_BYTES), kind)
        by_group = tallest.reshape(-1, WARP_SIZE // size)
        passes[chosen], ideal[chosen] = by_group.sum(axis=1), np.count_nonzero(by_group, axis=1)
    return passes, ideal


def _by_lane(requests: Array, itemsize: int) -> tuple[Array, int]:
    """Each lane's first address, and how many bytes a lane moves."""
    vector = requests.shape[1] // WARP_SIZE
    return requests[:, ::vector], vector * itemsize


def _group_lanes(lanes: Array, lane_bytes: int, kind: str) -> Array:
    """How many lanes of each request go to the banks together."""
    size = min(WARP_SIZE, PASS_BYTES // lane_bytes)
    if size == WARP_SIZE or kind != "load":
        return np.full(len(lanes), size)
    # Groups are twice as large where all lanes pair up, each pair wanting one word.
    partners = (lanes[:, np.arange(WARP_SIZE) ^ distance] for distance in (1, 2))
    paired = [((lanes == other) | (lanes < 0) | (other < 0)).all(axis=1) for other in partners]
    return np.where(paired[0] | paired[1], 2 * size, size)


def _distinct(requests: Array, granule: int) -> tuple[Array, Array]:
    """Each request's granules in order, and a mask of the first of each."""
    granules = np.sort(requests // granule, axis=1)
    return granules, np.diff(granules, axis=1, prepend=-1) != 0


def _tallest_stacks(groups: Array, width: int, kind: str) -> Array:
    """A bank serves one word per pass, to all the lanes that want it. An atomic serves one lane."""
    words, first = _distinct(groups, width)
    first = words >= 0 if kind == "atomic" else first
    banks = PASS_BYTES // width
    stacks = np.bincount(
        (np.arange(len(words))[:, None] * banks + words % banks)[first], minlength=len(words) * banks
    )
    return np.asarray(stacks.reshape(-1, banks).max(axis=1, initial=0))
