"""COCO's records, from a file or from memory, as checked columns. Each error names the record at fault."""

import os
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml.metrics._detection.files import ANNOTATION, DETECTION, IMAGE, Columns, read_json

_DEFAULTS = {"area": np.nan, "iscrowd": 0, "difficult": 0}
_IDS = "id", "image_id", "category_id"
_WANTED = dict.fromkeys(_IDS, "a whole number or a string") | {"bbox": "four numbers"}


class Records(NamedTuple):
    columns: Mapping[str, np.ndarray]
    name_of: Callable[[int], str]


class Annotated(NamedTuple):
    image_ids: np.ndarray
    names: dict[Any, str]  # of the categories, by id
    annotations: Records


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def read_truth(source: Any) -> Annotated:
    data, where = (read_json(source, is_truth=True), os.fspath(source)) if is_path(source) else (source, "truth")
    if not isinstance(data, Mapping):
        raise ValueError(
            f"{where} must be an object with images, annotations and categories. Did the detections come first?"
        )
    for key in "images", "annotations", "categories":
        if key not in data:
            raise ValueError(f'{where} has no "{key}".')
    images = _records(data["images"], IMAGE[0], f"{where}: images")
    ids = _records(data["categories"], IMAGE[0], f"{where}: categories").columns["id"].tolist()
    names = {
        key: str(key if category.get("name") is None else category["name"])
        for key, category in zip(ids, data["categories"], strict=True)
    }
    return Annotated(images.columns["id"], names, _records(data["annotations"], ANNOTATION[0], f"{where}: annotations"))


def read_detections(source: Any) -> Records:
    data, where = (read_json(source, is_truth=False), f"{os.fspath(source)}: ") if is_path(source) else (source, "")
    is_dataset = isinstance(data, Mapping) and "annotations" in data
    return _records(data["annotations"] if is_dataset else data, DETECTION[0], f"{where}detections")


def _records(records: Any, fields: Mapping[str, Any], where: str) -> Records:
    def name_of(row: int) -> str:
        return f"{where}[{row}]"

    if isinstance(records, Columns):
        return Records(records, name_of)
    if not isinstance(records, Sequence) or isinstance(records, str | bytes):
        raise ValueError(f"{where} must be a list of records, not {type(records).__name__}.")
    for row, record in enumerate(records):
        if type(record) is not dict and not isinstance(record, Mapping):
            raise ValueError(f"{name_of(row)} must be a record with keys, not {reprlib.repr(record)}.")
    return Records({key: _column([record.get(key) for record in records], key, name_of) for key in fields}, name_of)


def _column(values: list, key: str, name_of: Callable[[int], str]) -> np.ndarray:
    if key in _DEFAULTS:
        values = [_DEFAULTS[key] if value is None else value for value in values]
    column = _as_array(values, key)
    if column is not None:
        return column
    for row, value in enumerate(values):
        if value is None:
            raise ValueError(f'{name_of(row)} has no "{key}", or it is null.')
        if _as_array([value], key) is None:
            raise ValueError(
                f'{name_of(row)} has a "{key}" of {reprlib.repr(value)}, which is not {_WANTED.get(key, "a number")}.'
            )
    row = [isinstance(value, str) == isinstance(values[0], str) for value in values].index(False)
    raise ValueError(
        f'{name_of(row)} has a "{key}" of {reprlib.repr(values[row])}: ids must be all numbers or all strings.'
    )


def _as_array(values: list, key: str) -> np.ndarray | None:
    if key in _IDS:
        return as_ids(values)
    shape = (len(values), 4) if key == "bbox" else (len(values),)
    try:
        array = np.array(values) if values else np.empty(shape)
        if array.dtype == object and all(type(value) in (int, float) for value in array.flat):
            array = array.astype(np.float64)  # some integer is beyond int64
    except (ValueError, TypeError, OverflowError):
        return None
    return array.astype(np.float64) if array.shape == shape and array.dtype.kind in "biuf" else None


def as_ids(values: list) -> np.ndarray | None:
    """int64 where they fit, or else Python's own strings or integers."""
    kinds = set(map(type, values))
    if kinds and all(issubclass(kind, str) for kind in kinds):
        return np.array(values, object)
    if kinds == {float} and all(map(float.is_integer, values)):
        values = list(map(int, values))
    elif kinds != {int}:
        try:
            whole = [int(value) for value in values]
        except (ValueError, TypeError, OverflowError):
            return None
        if any(np.ndim(value) or value != number for value, number in zip(values, whole, strict=True)):
            return None
        values = whole
    return np.array(
        values, np.int64 if -(2**63) <= min(values, default=0) <= max(values, default=0) < 2**63 else object
    )
