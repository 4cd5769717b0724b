"""Mean average precision of object detections, for boxes."""

from fastml.metrics._detection.boxes import box_iou
from fastml.metrics._detection.evaluation import coco_evaluate, voc_evaluate
from fastml.metrics._detection.results import CocoResult, Curve, VocResult

__all__ = ["CocoResult", "Curve", "VocResult", "box_iou", "coco_evaluate", "voc_evaluate"]
