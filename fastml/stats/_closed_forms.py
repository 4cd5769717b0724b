"""The families whose fit needs only summaries. Each gives SciPy's parameters, and the mean log-likelihood."""

import math

import numpy as np
from scipy import optimize, special

from fastml.stats._observations import NoFit, Observations

Estimate = tuple[dict[str, float], float]
NORMAL_CONSTANT = -math.log(2 * math.pi) / 2
_LARGE_SHAPE = 1e3  # beyond which Stirling's series has more digits than the functions' difference


def normal(x: Observations) -> Estimate:
    return {"loc": x.mean, "scale": x.deviation}, NORMAL_CONSTANT - 0.5 - math.log(x.deviation)


def lognormal(x: Observations) -> Estimate:
    centre, spread = x.logs.mean(), x.logs.std()
    mean_log = centre + math.log(x.mean)
    return {"s": spread, "scale": x.mean * math.exp(centre)}, NORMAL_CONSTANT - 0.5 - math.log(spread) - mean_log


def exponential(x: Observations) -> Estimate:
    if x.low < 0:
        raise NoFit(f"its support is x >= 0, and x has {x.low * x.unit:g}")
    return {"scale": x.mean}, -1 - math.log(x.mean)


def laplace(x: Observations) -> Estimate:
    median = np.median(x.values)
    scale = abs(x.values - median).mean()
    return {"loc": median, "scale": scale}, -1 - math.log(2 * scale)


def uniform(x: Observations) -> Estimate:
    width = x.high - x.low
    while x.low + width < x.high:
        width = math.nextafter(width, math.inf)
    return {"loc": x.low, "scale": width}, -math.log(width)


def gamma(x: Observations) -> Estimate:
    """The shape a solves log a − ψ(a) = gap, whose left side lies between 1 / 2a and 1 / a."""
    logs = x.logs
    is_narrow = max(logs.max(), -logs.min()) < 1e-4
    gap = logs.var() / 2 + (logs**3).mean() / 6 if is_narrow else -logs.mean()

    def excess(log_shape: float) -> float:
        a = math.exp(log_shape)
        return (1 / (2 * a) + 1 / (12 * a * a) if a > _LARGE_SHAPE else log_shape - special.digamma(a)) - gap

    a = math.exp(optimize.brentq(excess, math.log(0.4 / gap), math.log(1 / gap), xtol=1e-14))
    stirling = NORMAL_CONSTANT + math.log(a) / 2 - 1 / (12 * a)
    constant = stirling if a > _LARGE_SHAPE else a * math.log(a) - a - math.lgamma(a)
    return {"a": a, "scale": x.mean / a}, constant - (a - 1) * gap - math.log(x.mean)
