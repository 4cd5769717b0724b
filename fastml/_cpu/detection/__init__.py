"""Object detection: reading records, matching boxes, and COCO's sums."""
