"""How arguments meet parameters."""

import ml_dtypes
import numpy as np
import pytest
from refusals import marked_kernel, refusal

import playground as pg
from support import distinct, simt

F4 = np.zeros((8, 64), "f4")


@pytest.mark.parametrize(
    ("annotation", "argument", "words"),
    [
        ("Tensor[f32]", np.zeros(4), ["Tensor[f32]", "f64 (float64)", "dtype float32"]),
        ("Tensor[i32]", np.zeros(4, "u4"), ["u32"]),
        ("Tensor[f16]", np.zeros(4, ml_dtypes.bfloat16), ["bf16"]),
        ("Tensor[f32, 1]", F4, ["shape (8, 64)"]),
        ("Tensor[f32, (-1, 32)]", F4, ["(-1, 32)", "shape (8, 64)"]),
        ("Tensor", 2.5, ["is given 2.5"]),
        ("Tensor", pg.partition(F4, (8, 8)), ["a partition", "Pass the array itself"]),
        ("Partition", F4, ["a whole array", "pg.partition(x, tile_shape)"]),
        ("Partition[f32, (8, 8)]", pg.partition(F4, (8, 16)), ["tiles of shape (8, 16)"]),
        ("f32", F4, ["an array", "Pass a number"]),
        ("f32", "2.5", ["a str"]),
        ("f32", 1j, ["a complex number"]),
        ("f16", 1e6, ["does not fit in f16"]),
        ("i32", 2**40, ["1099511627776, which does not fit in i32"]),
        ("u8", -1, ["does not fit in u8"]),
        ("i32", 2.0, ["the float 2.0", "int()"]),
        ("int", 2**200, ["a huge integer"]),
        ("Const[int]", 2.5, ["Const[int]", "2.5"]),
        ("Const[bool]", 2, ["Const[bool]"]),
        ("Const", object(), ["an object"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_argument_that_does_not_fit(sim, annotation, argument, words):
    source = f"def k(\n n,\n «x: {annotation}»,\n):\n pass"
    with refusal(pg.LaunchError, *words, at=source):
        marked_kernel("tile", source)[1](0, argument)


@pytest.mark.parametrize(
    ("args", "kwargs", "problem"),
    [((1,), {}, "missing a required argument: 'b'"), ((1, 2, 3), {}, "too many"), ((1, 2), {"c": 3}, "'c'")],
)
def test_a_call_that_does_not_fit(sim, args, kwargs, problem):
    with refusal(pg.LaunchError, problem, "The call is k(a, b)"):
        simt("def k(a, b): pass")[1, 1](*args, **kwargs)


def test_a_disjoint_has_one_or_two_dimensions(sim):
    with refusal(pg.LaunchError, "Reshape it"):
        simt("def k(c: Disjoint): pass")[1, 1](np.zeros((2, 2, 2)))


def test_arguments_by_position_by_name_and_by_default(sim):
    kernel = simt("def k(self: Disjoint, args=1, *, kwargs: f32 = 0.5):\n self[index_1d()] = args + kwargs")[
        1, 1
    ]
    c = np.zeros(1)
    kernel(c)
    assert c[0] == 1.5
    kernel(kwargs=3, self=c, args=4)
    assert c[0] == 7


@pytest.mark.parametrize("annotation", [": f32", ": float", ": Const[float]", ""])
def test_every_kind_of_float_scales_alike(backend, annotation):
    kernel = simt(f"def k(c: Disjoint, x, scale{annotation}):\n c[index_1d()] = x[grid(1)] * scale")[1, 8]
    for scale in (2.5, np.float64(2.5), np.float32(2.5)):
        kernel(c := np.zeros(8, "f4"), distinct(8), scale)
        np.testing.assert_array_equal(c, distinct(8) * 2.5)


def test_scalars_of_every_width_arrive_whole(backend):
    scalars = [
        True,
        np.int8(-3),
        2**40 + 1,
        np.float16(1.5),
        -7,
        ml_dtypes.bfloat16(-2.5),
        np.uint16(65535),
        0.1,
    ]
    names = ", ".join(f"s{n}" for n in range(len(scalars)))
    stores = "".join(f"\n if i == {n}: c[i] = s{n}" for n in range(len(scalars)))
    simt(f"def k(c: Disjoint, {names}):\n i = index_1d(){stores}")[1, 8](c := np.zeros(8), *scalars)
    assert c.tolist() == [float(scalar) for scalar in scalars]


def test_each_value_of_a_const_is_a_specialisation(sim, capsys):
    kernel = simt("def k(n: Const):\n print(n)")[1, 1]
    for n in (1, 1.0, True, (1, 2), np.float32, "relu", None, 1):
        kernel(n)
    assert capsys.readouterr().out.split("\n")[:-1] == [
        "1",
        "1.0",
        "True",
        "(1, 2)",
        "f32",
        "relu",
        "None",
        "1",
    ]
