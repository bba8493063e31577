"""One period cannot be both plastic and stable: a linear memory learns one map, then another."""

import numpy as np
from numpy.typing import NDArray

SIZE = 16
INPUTS = 300  # From each map.
TEST_INPUTS = 1000

Matrix = NDArray[np.float64]


def forget_and_learn(period: int, lr: float, seed: int) -> dict[str, float]:
    """The rise in the first map's error, and the second map's final error."""
    generator = np.random.default_rng(seed)
    maps = generator.normal(0, SIZE**-0.5, (2, SIZE, SIZE))
    fresh = _unit_inputs(generator, TEST_INPUTS)
    memory, accumulated = np.zeros((SIZE, SIZE)), np.zeros((SIZE, SIZE))
    errors = []
    for phase, target in enumerate(maps):
        for count, x in enumerate(_unit_inputs(generator, INPUTS), 1 + phase * INPUTS):
            accumulated += np.outer(x, x @ (memory - target))
            if count % period == 0:
                memory -= lr * accumulated / period
                accumulated[:] = 0
        errors.append(np.linalg.norm(fresh @ (memory - maps), axis=-1).mean(-1))
    return {"forgetting": errors[1][0] - errors[0][0], "second_error": errors[1][1]}


def _unit_inputs(generator: np.random.Generator, count: int) -> Matrix:
    inputs = generator.normal(size=(count, SIZE))
    return inputs / np.linalg.norm(inputs, axis=1, keepdims=True)
