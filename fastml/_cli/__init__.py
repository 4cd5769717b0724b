"""`python -m fastml COMMAND`. Each command is a module with a `run()` that returns the exit status."""

import argparse
from importlib import import_module

_COMMANDS = {
    "compare": "time fastml beside scikit-learn, and check that the answers agree",
    "info": "show versions, vector width, threads, cache folder and GPU",
    "warmup": "compile every kernel now, for example while building a container image",
}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m fastml", description="scikit-learn's answers, many times sooner.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary, description=summary)
    command = parser.parse_args(arguments).command
    try:
        return import_module(f"fastml._cli.{command}").run()
    except KeyboardInterrupt:
        return 130
