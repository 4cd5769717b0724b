"""Formats of boxes, and their overlap."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._cpu.detection.matching import iou_matrix

FORMATS = "xyxy", "xywh", "cxcywh"
_LARGEST = 1e150  # of a coordinate, so that areas are finite


def box_iou(a: Any, b: Any, box_format: str = "xyxy", inclusive_pixels: bool = False) -> np.ndarray:
    """[box of a, box of b]: intersection over union. With `inclusive_pixels`, each side is one longer, as in VOC."""
    first, second = (
        checked(as_xywh(as_boxes(boxes, name), box_format), f"{name}[{{}}]".format)
        for name, boxes in (("a", a), ("b", b))
    )
    return iou_matrix(first, second, float(bool(inclusive_pixels)))


def as_boxes(boxes: Any, name: str) -> np.ndarray:
    """[box, 4]. One box may stand alone."""
    try:
        array = np.asarray(boxes)
        array = np.array(array.tolist()) if array.dtype == object else array  # as from a data frame of mixed columns
    except ValueError:
        raise ValueError(f"{name} must have four numbers for each box, but its boxes differ in length.") from None
    if array.size and (array.dtype.kind not in "iuf" or array.ndim > 2 or array.shape[-1:] != (4,)):
        raise ValueError(f"{name} must have four numbers for each box, but is {array.dtype} of shape {array.shape}.")
    return array.astype(np.float64, order="C").reshape(-1, 4)


@np.errstate(invalid="ignore", over="ignore")
def as_xywh(boxes: np.ndarray, box_format: Any) -> np.ndarray:
    """In place."""
    if box_format not in FORMATS:
        raise ValueError(f"box_format must be one of {', '.join(map(repr, FORMATS))}. Got {box_format!r}.")
    if box_format == "xyxy":
        boxes[:, 2:] -= boxes[:, :2]
    elif box_format == "cxcywh":
        boxes[:, :2] -= boxes[:, 2:] / 2
    return boxes


def finite(boxes: np.ndarray, name_of: Callable[[int], str]) -> np.ndarray:
    """Return the boxes, or raise an error that names the first that is not finite."""
    if not (-_LARGEST < boxes.min(initial=0) <= boxes.max(initial=0) < _LARGEST):
        row = int((abs(boxes) < _LARGEST).all(axis=1).argmin())
        raise ValueError(f"{name_of(row)} has a box that is not finite: {boxes[row].tolist()}.")
    return boxes


def checked(boxes: np.ndarray, name_of: Callable[[int], str]) -> np.ndarray:
    """Return the boxes if they are finite and none has a negative size, which is the sign of a wrong `box_format`."""
    finite(boxes, name_of)
    if min(boxes[:, 2].min(initial=0), boxes[:, 3].min(initial=0)) < 0:
        row = int((boxes[:, 2:] < 0).any(axis=1).argmax())
        raise ValueError(
            f"{name_of(row)} has a box of negative size: {boxes[row, 2]:g} wide and {boxes[row, 3]:g} high."
        )
    return boxes
