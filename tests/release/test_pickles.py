"""Release 0.1.0 wrote tensors_0.1.0.pickle. It must open for ever, so it is never written again."""

import pickle
import pickletools
from pathlib import Path

import numpy as np

import playground as pg

SAMPLE = Path(__file__).with_name("tensors_0.1.0.pickle")
DTYPES = ["bool", "int8", "uint16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
VALUES = np.arange(12).reshape(3, 4)
EXPECTED = {
    **{dtype: VALUES.astype(dtype) for dtype in DTYPES},
    "view": VALUES.astype("f4").T[::-2],
    "read-only": VALUES.astype("f4"),
    "never allocated": np.full((3, 4), 7, "i4"),
    "scalar": np.array(2.5, "f4"),
    "empty": np.zeros((0, 4), "f4"),
    "partition": VALUES.astype("f4"),
}


def test_the_tensors_of_the_release_open(anywhere):
    tensors = pickle.loads(SAMPLE.read_bytes())
    assert tensors["partition"].tile_shape == (2, 2)
    tensors["partition"] = tensors["partition"].unpartition()
    assert tensors.keys() == EXPECTED.keys()
    for name, tensor in tensors.items():
        assert type(tensor) is pg.Tensor
        np.testing.assert_array_equal(tensor.to_host(), EXPECTED[name], err_msg=name, strict=True)


def test_a_read_only_tensor_opens_as_a_writable_copy(sim):
    tensor = pickle.loads(SAMPLE.read_bytes())["read-only"]
    tensor[0] = -1
    assert tensor.to_host()[:, 0].tolist() == [-1, 4, 8]


def test_a_new_pickle_names_only_the_public_function(sim):
    listing = pickletools.genops(pickle.dumps(pg.ones(4), protocol=2))
    names = [argument for opcode, argument, _ in listing if opcode.name == "GLOBAL"]
    assert [name for name in names if name.startswith("playground")] == ["playground to_device"]
