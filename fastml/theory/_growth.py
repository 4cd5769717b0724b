"""The most dichotomies that any n points allow."""

from fastml.theory._bounds import sauer_bound
from fastml.theory._checks import whole

_HYPOTHESES = "rays", "intervals", "halfspaces", "rectangles"


def vc_dimension(hypotheses: str, dimension: int = 1) -> int:
    """The most points that these hypotheses can shatter."""
    dimension = whole(dimension, "dimension", 1)
    if hypotheses not in _HYPOTHESES:
        raise ValueError(f"hypotheses must be one of {', '.join(map(repr, _HYPOTHESES))}, not {hypotheses!r}.")
    if hypotheses in ("rays", "intervals") and dimension != 1:
        raise ValueError(f"{hypotheses.capitalize()} lie on a line, so the dimension must be 1, not {dimension}.")
    return {"rays": 1, "halfspaces": dimension + 1}.get(hypotheses, 2 * dimension)


def break_point(hypotheses: str, dimension: int = 1) -> int:
    """The fewest points of which no set can be shattered."""
    return vc_dimension(hypotheses, dimension) + 1


def growth_function(hypotheses: str, n: int, dimension: int = 1) -> int:
    """The most dichotomies of `n` points. Rectangles have no closed form past their VC dimension, except on a line."""
    capacity, n = vc_dimension(hypotheses, dimension), whole(n, "n", 0)
    if hypotheses == "halfspaces" and n:
        return 2 * sauer_bound(n - 1, dimension)  # Cover (1965)
    if dimension > 1 and n > capacity:
        raise ValueError(
            f"Past {capacity} points, rectangles have no closed form. Use sauer_bound({n}, {capacity}) for a bound, "
            "or count_dichotomies for given points."
        )
    return sauer_bound(n, capacity)  # which rays and intervals reach
