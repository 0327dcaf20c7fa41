import pytest

from playground.analysis.occupancy import occupancy
from playground.ir.targets import Target


@pytest.mark.parametrize(
    ("chip", "threads", "registers", "shared_bytes", "words"),
    [
        (90, 256, 32, 0, "100% (64 of 64 warps)"),
        (90, 256, 33, 0, "75% (48 of 64 warps, limited by registers)"),
        (90, 32, 16, 0, "50% (32 of 64 warps, limited by the size of a block)"),
        (90, 128, 32, 45_000, "31% (20 of 64 warps, limited by shared memory)"),
        (75, 128, 32, 32_768, "25% (8 of 32 warps, limited by shared memory)"),
    ],
)
def test_the_scarcest_resource_limits_occupancy(chip, threads, registers, shared_bytes, words):
    assert str(occupancy(Target(chip), threads, registers, shared_bytes)) == f"occupancy {words}"


def test_an_unknown_chip_gets_no_guess():
    assert occupancy(Target(130), 256, 32, 0) is None
