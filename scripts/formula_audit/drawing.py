"""Cases at random, far more than a stock suite has."""

import math
import random
import re

from specimens import Family

from normcheck._operator import operator

# Each family with the levels that it is given.
LEVELS: dict[str, list[float]] = {
    "spread": [1e-3, 0.05, 0.3, 3, 10, 100],
    "offset": [0.5, 3, -10, 100, -1000],
    "outliers": [10, 100, 1000],
    "spike_first": [-30, 100, 1000],
    "spike_last": [30, -100, 1000],
    "constant": [0.1, 1.7, -300],
    "flat": [0.1, 1.7, -30],
    "two_valued": [0.1, 1.7, 30],
    "ramp": [-4, 0, 100],
    "sparse": [0.05, 0.3],
}
# Most cases have values that differ from seed to seed.
KINDS = 3 * ["normal", "spread", "offset"] + [*LEVELS, "near_eps", "large", "subnormal", "zero", "nan", "inf"]
# Of the product of all dimensions.
MOST_WORK = 4096


def shape_for(family: Family, op: str, draw: random.Random) -> list[int]:
    """The work is even in its logarithm, and is shared out among the dimensions at random."""
    names = dict.fromkeys(re.findall(r"[a-z]+", " ".join(one.partition(":")[0] for one in family.inputs.values())))
    shares = [draw.expovariate(1) for _ in names]
    work = draw.uniform(math.log(16), math.log(MOST_WORK))
    shape = []
    for name, share in zip(names, shares, strict=True):
        conditions = dict(re.findall(rf"\b{name}(%|>=)(\d+)", operator(op).formula))
        step, size = int(conditions.get("%", 1)), round(math.exp(work * share / sum(shares)))
        shape.append(math.ceil(max(size, int(conditions.get(">=", 1))) / step) * step)
    return shape


def case_for(family: Family, op: str, dtype: str, draw: random.Random) -> str:
    kind = draw.choice(KINDS)
    parts = [op, dtype, "x".join(map(str, shape_for(family, op, draw))), kind]
    if kind in LEVELS:
        parts[-1] += f"={draw.choice(LEVELS[kind])}"
    parts.append("on=" + draw.choice([name for name, one in family.inputs.items() if ":" not in one]))
    if operator(op).forward:
        parts.append("dy=" + draw.choice(["normal", "constant", "correlated"]))
    return "/".join([*parts, f"seed={draw.randrange(1 << 40)}"])
