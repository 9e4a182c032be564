"""How far a mean of a few episodes can be trusted."""

import math

from poise.policy.spaces import Array

_NORMAL = 1.959964
_FEW = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}


def margin(values: Array) -> float:
    """Half the width of the mean's 95% interval, by Student's t. Infinite for a single value."""
    freedom, z = len(values) - 1, _NORMAL
    if freedom < 1:
        return math.inf
    # The Cornish-Fisher series, which is within 0.3% from five degrees of freedom on.
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    t += (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / (384 * freedom**3)
    return _FEW.get(freedom, t) * float(values.std(ddof=1)) / math.sqrt(len(values))


def interval(values: Array) -> list[float] | None:
    mean, half = float(values.mean()), margin(values)
    return [mean - half, mean + half] if math.isfinite(half) else None


def in_words(mean: float, bounds: list[float] | None) -> str:
    return f"{mean:.6g}" + (f" (95% interval {bounds[0]:.6g} to {bounds[1]:.6g})" if bounds else "")
