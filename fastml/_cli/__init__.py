"""`python -m fastml COMMAND`. Each command is a module with a `run(options)` that returns the exit status."""

import argparse
import os
import sys
from importlib import import_module

from fastml._runtime.errors import NoGpuError

_COMMANDS = {
    "compare": "time fastml beside scikit-learn, and check that the answers agree",
    "info": "show versions, vector width, threads, cache folder and GPU",
    "map": "give the mean average precision of detected boxes, from two COCO JSON files",
    "run": "run an unchanged scikit-learn script, or a module, on fastml's kernels",
    "warmup": "compile every kernel now, for example while building a container image",
}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m fastml", description="scikit-learn's answers, many times sooner.")
    commands = parser.add_subparsers(dest="command", required=True)
    parsers = {
        name: commands.add_parser(name, help=summary, description=summary) for name, summary in _COMMANDS.items()
    }
    _add_map_options(parsers["map"])
    _add_run_options(parsers["run"])
    options = parser.parse_args(arguments)
    if options.command == "run" and not options.command_line:
        parsers["run"].error("name a script, or -m and a module")
    try:
        return import_module(f"fastml._cli.{options.command}").run(options)
    except NoGpuError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as from `| head`. Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _add_map_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("truth", metavar="TRUTH.json", help="images, annotations and categories")
    parser.add_argument("detections", metavar="DETECTIONS.json", help="a list of image_id, category_id, bbox and score")
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
    parser.add_argument("--voc", action="store_true", help="follow PASCAL VOC's protocol, not COCO's")
    coco, voc = (parser.add_argument_group(name, argument_default=argparse.SUPPRESS) for name in ("COCO", "with --voc"))
    coco.add_argument("--max-dets", type=int, nargs=3, metavar="N", help="for each image and class (default: 1 10 100)")
    voc.add_argument("--iou-threshold", type=float, metavar="T", help="(default: 0.5)")
    voc.add_argument("--interpolation", choices=["all", "11point"], help="(default: all)")
    voc.add_argument(
        "--no-inclusive-pixels", dest="inclusive_pixels", action="store_false", help="add no pixel to a side"
    )


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--report] (SCRIPT | -m MODULE) [ARGUMENT ...]"
    parser.add_argument("--report", action="store_true", help="end with what ran fast, what fell back, and why")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    parser.add_argument("command_line", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
