"""What plots and printed results share."""

from typing import Any


def axes(ax: Any) -> Any:
    """`ax`, or those of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError('plot() needs matplotlib: pip install "fastml-kernels[plot]"') from None
    return pyplot.subplots(layout="constrained")[1]


def printable(text: object) -> str:
    """The user's text must neither steer a terminal nor break a line."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))
