"""A training loop's arrays, one dictionary for each image, as the columns of COCO's records."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastml.metrics._detection.boxes import as_boxes, as_xywh, checked
from fastml.metrics._detection.records import Annotated, Records, as_ids

_TRUTH = {"labels": None, "area": np.nan, "iscrowd": 0, "difficult": 0}  # with defaults
_DETECTIONS = {"labels": None, "scores": None}
_COCO_NAMES = {"labels": "category_id", "scores": "score"}


def read_arrays(truth: Sequence, detections: Any, box_format: str | None) -> tuple[Annotated, Records]:
    if isinstance(detections, Mapping) and "images" in detections:
        raise ValueError("truth is a list, and detections has images. Did the detections come first?")
    if box_format is None:
        raise ValueError(
            'truth is a list, so it is taken as arrays for each image, which need a box_format such as "xyxy".'
        )
    if not isinstance(detections, Sequence) or isinstance(detections, str) or len(detections) != len(truth):
        raise ValueError(f"truth lists {len(truth)} images, so detections must be a list of as many.")
    annotations = _records(truth, _TRUTH, "truth", box_format)
    checked(annotations.columns["bbox"], annotations.name_of)
    found = _records(detections, _DETECTIONS, "detections", box_format)
    labels = {label for records in (annotations, found) for label in np.unique(records.columns["category_id"]).tolist()}
    if as_ids(list(labels)) is None:
        raise ValueError("The labels of truth and detections must be all numbers or all strings.")
    return Annotated(np.arange(len(truth)), {label: str(label) for label in labels}, annotations), found


def _records(images: Sequence, fields: dict[str, Any], where: str, box_format: str) -> Records:
    parts: dict[str, list] = {key: [] for key in ("boxes", *fields)}
    for number, image in enumerate(images):
        for key in parts:
            if not isinstance(image, Mapping) or (key not in image and fields.get(key) is None):
                raise ValueError(f'{where}[{number}] must be a dictionary with "{key}".')
        parts["boxes"].append(boxes := as_boxes(image["boxes"], f'{where}[{number}]["boxes"]'))
        for key, default in fields.items():
            values = _as_array(image[key], key) if key in image else np.full(len(boxes), default)
            if values.shape != (len(boxes),) or (len(boxes) and key != "labels" and values.dtype.kind not in "biuf"):
                raise ValueError(
                    f"{where}[{number}] has {len(boxes)} boxes, "
                    f'but its "{key}" is {values.dtype} of shape {values.shape}.'
                )
            parts[key].append(values)
    sizes = np.array([len(boxes) for boxes in parts["boxes"]], np.int64)
    owners, starts = np.arange(len(images)).repeat(sizes), sizes.cumsum() - sizes
    labels = as_ids([label for part in parts.pop("labels") for label in part.tolist()])
    if labels is None:
        raise ValueError(f"The labels of {where} must be all whole numbers or all strings.")
    columns = {
        "image_id": owners,
        "category_id": labels,
        "bbox": as_xywh(np.concatenate([np.empty((0, 4)), *parts.pop("boxes")]), box_format),
    }
    columns |= {
        _COCO_NAMES.get(key, key): np.concatenate([[], *values], dtype=np.float64) for key, values in parts.items()
    }
    return Records(columns, lambda row: f"{where}[{owners[row]}], at box {row - starts[owners[row]]},")


def _as_array(values: Any, key: str) -> np.ndarray:
    """NumPy would turn a list of mixed labels into strings."""
    return np.array(values, object) if key == "labels" and isinstance(values, list) else np.asarray(values)
