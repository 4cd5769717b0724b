"""The COCO and PASCAL VOC protocols."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastml._cpu.detection.matching import CocoRules, VocRules, match
from fastml._cpu.detection.summing import add_up
from fastml.metrics._detection.results import CocoResult, Curve, VocResult
from fastml.metrics._detection.scene import read_scene

# From `linspace`, as the usual tools take them: a level that is one digit higher can need one more hit.
_THRESHOLDS, _LEVELS, _ELEVEN_LEVELS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101), np.linspace(0, 1, 11)
_AREA_RANGES = np.array([[0, 1e5], [0, 32], [32, 96], [96, 1e5]]) ** 2  # all, small, medium and large
_ALL, _AT_50, _AT_75 = 0, 0, 5
_SAME_BOX = 1 - 1e-10  # an IoU, after rounding
_NO_LIMIT = 2**62


def coco_evaluate(
    truth: Any, detections: Any, max_dets: Sequence[int] = (1, 10, 100), *, box_format: str | None = None
) -> CocoResult:
    """COCO's twelve figures for boxes, as pycocotools gives them.

    `truth` and `detections` are paths to COCO's JSON, or the same data in memory, or lists with a dictionary of arrays
    for each image, which need a `box_format`. `detections` may also be pycocotools' array of seven columns.
    `max_dets` are three limits on the detections of each image and class.
    """
    if np.shape(max_dets) != (3,) or not all(
        isinstance(limit, Integral) and 0 < limit < _NO_LIMIT for limit in max_dets
    ):
        raise ValueError(f"max_dets must be three positive whole numbers. Got {max_dets!r}.")
    limits, scene = np.array(sorted(max_dets), np.int64), read_scene(truth, detections, box_format, is_voc=False)
    truths, n_classes = scene.truths, len(scene.names)
    results = match(CocoRules(_THRESHOLDS, _AREA_RANGES, limits.item(-1)), truths, scene.detections, n_classes)
    counted = (~truths.is_ignored & (least <= truths.areas) & (truths.areas <= most) for least, most in _AREA_RANGES)
    n_true = np.stack([np.bincount(truths.classes[own], minlength=n_classes) for own in counted], axis=1)
    precision, recall = add_up(
        results.take(scene.ranking, axis=0), scene.class_starts, n_true, len(_THRESHOLDS), _LEVELS, limits
    )
    figures = [
        precision[:, _ALL],
        precision[:, _ALL, _AT_50],
        precision[:, _ALL, _AT_75],
        *precision.swapaxes(0, 1)[1:],
    ]
    figures += [*np.moveaxis(recall[:, _ALL], -1, 0), *recall[..., -1].swapaxes(0, 1)[1:]]
    stats = np.array([own[own > -1].mean() if (own > -1).any() else -1.0 for own in figures])
    by_class = {
        key: own.copy()
        for key, own, count in zip(scene.names, precision[:, _ALL], n_true[:, _ALL], strict=True)
        if count
    }
    return CocoResult(
        mean_ap=stats.item(0) if by_class else math.nan,
        ap_by_class={key: float(own.mean()) for key, own in by_class.items()},
        curves={key: Curve(_LEVELS.copy(), own[_AT_50]) for key, own in by_class.items()},
        names=scene.names,
        stats=stats,
        precision=by_class,
        max_dets=tuple(limits.tolist()),
    )


def voc_evaluate(
    truth: Any,
    detections: Any,
    iou_threshold: float = 0.5,
    interpolation: str = "all",
    *,
    inclusive_pixels: bool = True,
    box_format: str | None = None,
) -> VocResult:
    """PASCAL VOC's mean average precision, over `"all"` points of each curve (since 2010) or by `"11point"` (2007).

    The inputs are as for `coco_evaluate`. With `inclusive_pixels` a box is one pixel wider and higher than it says.
    """
    if not (isinstance(iou_threshold, Real) and 0 < iou_threshold <= 1):
        raise ValueError(f"iou_threshold must be above 0 and at most 1. Got {iou_threshold!r}.")
    if interpolation not in ("all", "11point"):
        raise ValueError(f'interpolation must be "all" or "11point". Got {interpolation!r}.')
    scene = read_scene(truth, detections, box_format, is_voc=True)
    truths, n_classes = scene.truths, len(scene.names)
    if inclusive_pixels and _are_fractions(truths.boxes):
        raise ValueError(
            "The true boxes all lie within 0 to 1, so they are fractions of the image, and VOC's extra pixel would "
            "swamp them. Give pixels, or set inclusive_pixels=False (--no-inclusive-pixels)."
        )
    rules = VocRules(min(float(iou_threshold), _SAME_BOX), float(bool(inclusive_pixels)), _NO_LIMIT)
    results = np.split(
        match(rules, truths, scene.detections, n_classes).take(scene.ranking, axis=0), scene.class_starts[1:-1]
    )
    n_true, curves = np.bincount(truths.classes[~truths.is_ignored], minlength=n_classes), {}
    for key, own, count in zip(scene.names, results, n_true, strict=False):
        if count:
            hits = own[own[:, 1] == 0, 0].cumsum()
            curves[key] = Curve(hits / count, hits / np.arange(1, len(hits) + 1))
    ap_by_class = {key: _average_precision(curve, interpolation) for key, curve in curves.items()}
    mean_ap = float(np.mean(list(ap_by_class.values()))) if curves else math.nan
    return VocResult(mean_ap, ap_by_class, curves, scene.names, float(iou_threshold), interpolation)


def _are_fractions(boxes: np.ndarray, slack: float = 0.01) -> bool:
    return len(boxes) > 0 and boxes[:, :2].min() >= -slack and (boxes[:, :2] + boxes[:, 2:]).max() <= 1 + slack


def _average_precision(curve: Curve, interpolation: str) -> float:
    best = np.maximum.accumulate(curve.precision[::-1])[::-1]  # at each recall or beyond
    if interpolation == "all":
        return float((np.diff(curve.recall, prepend=0) * best).sum())
    return float(np.append(best, 0)[curve.recall.searchsorted(_ELEVEN_LEVELS)].mean())
