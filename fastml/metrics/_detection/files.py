"""COCO's JSON files. Plain ones are scanned into columns, and any other is read as Python's objects."""

import codecs
import json
import os
import re
from pathlib import Path
from typing import Any

from fastml._cpu.detection.scanning import BOX, DECLINED, NUMBER, WHOLE, read_records, value_end

_BOX_FIELDS = {"image_id": WHOLE, "category_id": WHOLE, "bbox": BOX}
# Each kind of record's fields, and how many of the first it must have.
IMAGE = {"id": WHOLE}, 1
ANNOTATION = _BOX_FIELDS | {"area": NUMBER, "iscrowd": WHOLE, "difficult": WHOLE}, 3
DETECTION = _BOX_FIELDS | {"score": NUMBER}, 4

_SPACE = rb"[ \t\r\n]*"
_OPENING = re.compile(b"(?:%s)?%s" % (codecs.BOM_UTF8, _SPACE))
_KEY = re.compile(rb'([{,])%s"(\w*)"%s:%s' % (_SPACE, _SPACE, _SPACE))
_CLOSING = re.compile(rb"\}%s\Z" % _SPACE)


class Columns(dict):
    """A list of records, as an array for each field."""


def read_json(path: str | os.PathLike, is_truth: bool) -> Any:
    data = Path(path).read_bytes()
    try:
        return (_scan_truth if is_truth else _scan_detections)(data) or json.loads(data)
    except json.JSONDecodeError as error:
        raise ValueError(f"{os.fspath(path)} {_fault(error)}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{os.fspath(path)} is not JSON: {error}.") from None


def _scan_detections(data: bytes) -> Columns | None:
    arrays, end = read_records(data, _first_mark(data), *DETECTION, may_split=True)
    return Columns(arrays) if end == len(data) else None


def _first_mark(data: bytes) -> int:
    return opening.end() if (opening := _OPENING.match(data)) else 0


def _scan_truth(data: bytes) -> dict | None:
    at = _first_mark(data)
    members: dict[str, Any] = {}
    while (key := _KEY.match(data, at)) and (key[1] == b",") == bool(members):
        name, start = key[2].decode(), key.end()
        if name in ("images", "annotations"):
            arrays, at = read_records(data, start, *(IMAGE if name == "images" else ANNOTATION), may_split=False)
            members[name] = Columns(arrays)
        elif (at := value_end(data, start)) < DECLINED:
            members[name] = json.loads(data[start:at]) if name == "categories" else None
    return members if _CLOSING.match(data, at) else None


def _fault(error: json.JSONDecodeError) -> str:
    if not error.doc.strip():
        return "is empty."
    record = (
        error.doc[error.doc.rfind("{", 0, error.pos) :][:80].partition("}")[0] if "{" in error.doc[: error.pos] else ""
    )
    is_cut_short = error.doc.rstrip()[-1] not in "]}" or error.pos >= len(error.doc.rstrip())
    state = "is cut short, or is not JSON" if is_cut_short else "is not valid JSON"
    place = f", at or after the record {' '.join(record.split())!r}" if record else ""
    return f"{state}: {error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}{place}."
