"""A method that answers for each row, on a Dask array: a lazy array of its answers for each block."""

import copy
from collections.abc import Callable
from typing import Any

import dask
import dask.array
import numpy as np

from fastml._dask.blocks import as_task


def by_blocks(method: Callable, model: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
    """One row of zeros shows the answers' shape, and any mistake at once. A later refit leaves the answers alone."""
    X, snapshot = X.rechunk({1: -1}), dask.delayed(copy.copy(model), traverse=False)
    example = method(model, np.zeros((1, X.shape[1]), X.dtype), *args, **kwargs)
    is_several = isinstance(example, list | tuple)
    examples = [np.asarray(part) for part in (example if is_several else [example])]

    def predict(model: Any, rows: np.ndarray) -> list[np.ndarray]:
        if not len(rows):
            return [part[:0] for part in examples]
        answer = getattr(model, name)(rows, *args, **kwargs)
        return [np.asarray(part) for part in (answer if is_several else [answer])]

    name, task = method.__name__, as_task(predict)
    answers = [task(snapshot, rows) for rows in X.to_delayed().ravel()]
    arrays = [
        dask.array.concatenate(
            [
                dask.array.from_delayed(answer[number], (size, *part.shape[1:]), part.dtype)
                for answer, size in zip(answers, X.chunks[0], strict=True)
            ]
        )
        for number, part in enumerate(examples)
    ]
    return type(example)(arrays) if is_several else arrays[0]
