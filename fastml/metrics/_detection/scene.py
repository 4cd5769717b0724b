"""True and detected boxes from any source, checked, with their images and classes numbered in order of id."""

import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml._cpu.detection.matching import Detections, Truths
from fastml._cpu.ranking import falling_order
from fastml._runtime.warning import warn
from fastml.metrics._detection.arrays import read_arrays
from fastml.metrics._detection.boxes import checked
from fastml.metrics._detection.records import Records, as_ids, is_path, read_detections, read_truth

_UNKNOWN = -1
_LARGEST_TABLE = 1 << 20  # of ids, that is looked up directly


class Scene(NamedTuple):
    names: dict[Any, str]  # of the classes, by id, in order
    truths: Truths
    detections: Detections
    ranking: np.ndarray  # of the detections, by class and then from the best score down
    class_starts: np.ndarray


def read_scene(truth: Any, detections: Any, box_format: str | None, is_voc: bool) -> Scene:
    """COCO ranks tied scores by image. VOC leaves them as they came, and ignores difficult boxes as well as crowds."""
    truth, detections = (getattr(source, "dataset", source) for source in (truth, detections))  # pycocotools' COCO
    if isinstance(truth, Sequence) and not is_path(truth):
        (image_ids, names, annotations), found = read_arrays(truth, detections, box_format)
    elif box_format in (None, "xywh"):
        (image_ids, names, annotations), found = read_truth(truth), read_detections(detections)
    else:
        raise ValueError(
            f"box_format={box_format!r} is for lists with a dictionary for each image, but truth is no list. "
            'COCO\'s boxes are always "xywh".'
        )
    image_ids, names = np.unique(image_ids), dict(sorted(names.items()))
    class_ids = as_ids(list(names))
    assert class_ids is not None
    truths = _truths(annotations, image_ids, class_ids, is_voc)

    boxes, scores = checked(found.columns["bbox"], found.name_of), found.columns["score"]
    _refuse(found, ~np.isfinite(scores), "score", "which is not finite")
    images, classes = _numbered(found, "image_id", image_ids), _numbered(found, "category_id", class_ids)
    _refuse(found, images == _UNKNOWN, "image_id", "which is not among the truth's images")
    order = np.flatnonzero(classes != _UNKNOWN)
    if len(order) < len(classes):
        example = _describe(found, classes == _UNKNOWN, "category_id")
        message = (
            f"{len(classes) - len(order)} detection(s) are of no category of the truth's, and are left out: {example}."
        )
        warn(message)
    if not is_voc:
        order = _grouped(order, images, len(image_ids))[0]
    order = order[falling_order(scores[order])]
    by_image, image_starts = _grouped(order, images, len(image_ids))
    return Scene(
        names, truths, Detections(image_starts, by_image, classes, boxes), *_grouped(order, classes, len(names))
    )


def _truths(annotations: Records, image_ids: np.ndarray, class_ids: np.ndarray, is_voc: bool) -> Truths:
    """As in pycocotools, those of unlisted images or categories are left out: it is how people take a subset."""
    boxes, areas = checked(annotations.columns["bbox"], annotations.name_of), annotations.columns["area"]
    _refuse(annotations, (areas < 0) | (areas == np.inf), "area", "which no box can have")
    images, classes = _numbered(annotations, "image_id", image_ids), _numbered(annotations, "category_id", class_ids)
    order = np.flatnonzero((images != _UNKNOWN) & (classes != _UNKNOWN))
    if len(images) and not len(order):
        example = _describe(annotations, np.ones(1, bool), "image_id" if images[0] == _UNKNOWN else "category_id")
        warn(f"No annotation is of a listed image and category: {example}.")
    order, starts = _grouped(_grouped(order, classes, len(class_ids))[0], images, len(image_ids))
    is_ignored = (annotations.columns["iscrowd"] != 0) | (is_voc & (annotations.columns["difficult"] != 0))
    areas = np.where(np.isnan(areas), boxes[:, 2] * boxes[:, 3], areas)
    return Truths(starts, classes[order], boxes[order], areas[order], is_ignored[order])


def _numbered(records: Records, key: str, known: np.ndarray) -> np.ndarray:
    ids = records.columns[key]
    if not (len(ids) and len(known)):
        return np.full(len(ids), _UNKNOWN)
    if isinstance(ids[0], str) != isinstance(known[0], str):
        _refuse(
            records,
            np.ones(1, bool),
            key,
            f"but the truth's are of another type, such as {reprlib.repr(known.item(0))}",
        )
    if object in (ids.dtype, known.dtype):
        places = {name: place for place, name in enumerate(known.tolist())}
        return np.array([places.get(name, _UNKNOWN) for name in ids.tolist()])
    if 0 <= min(known[0], ids.min()) <= max(known[-1], ids.max()) < min(_LARGEST_TABLE, 8 * len(ids)):
        table = np.full(max(known[-1], ids.max()) + 1, _UNKNOWN)
        table[known] = np.arange(len(known))
        return table[ids]
    nearest = known.searchsorted(ids).clip(max=len(known) - 1)
    return np.where(known[nearest] == ids, nearest, _UNKNOWN)


def _grouped(order: np.ndarray, groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """The order, stably sorted by group, and where each group starts. NumPy sorts 16-bit keys by radix."""
    keys = groups[order]
    starts = np.append(0, np.bincount(keys, minlength=n_groups).cumsum())
    return order[keys.astype(np.min_scalar_type(n_groups)).argsort(kind="stable")], starts


def _refuse(records: Records, is_wrong: np.ndarray, key: str, why: str) -> None:
    if is_wrong.any():
        raise ValueError(f"{_describe(records, is_wrong, key)}, {why}.")


def _describe(records: Records, is_wrong: np.ndarray, key: str) -> str:
    row = int(is_wrong.argmax())
    return f'{records.name_of(row)} has "{key}": {reprlib.repr(records.columns[key].item(row))}'
