"""Sends kernels to the other language and back."""

import numpy as np

import playground as pg


def translated(kernel, *args, **kwargs):
    translation = pg.translate(kernel, *args, **kwargs)
    assert translation.agrees, f"{translation.outcome}\n{translation._trial.error}\n{translation.source}"
    return translation


def there_and_back(kernel, *args, **kwargs):
    there = translated(kernel, *args, **kwargs)
    return there, translated(there.kernel, **there.arguments)


def normal(*shape, dtype="f4"):
    return np.random.default_rng(len(shape) + sum(shape)).standard_normal(shape).astype(dtype)
