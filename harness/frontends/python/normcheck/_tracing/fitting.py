"""Expressions in the dimensions that fit what a survey has seen: the shapes of the outputs, and the work."""

import collections
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy

from normcheck._core import InputError
from normcheck._tracing.signatures import size_of
from normcheck._tracing.survey import Point

# In the core's operations. Python's part of a step takes longer than that, but all families of inputs share it.
_WORK_OF_A_STEP = 6e3
_WORK_OF_AN_ELEMENT = 2


def _cores(names: Sequence[str], axes: Sequence[str]) -> Iterator[str]:
    yield from (*names, *(f"({axis})" for axis in axes))
    for a, b in itertools.combinations_with_replacement(names, 2):
        yield from (f"{a}*{b}", f"({a}+{b})", f"({a}-{b})", f"({b}-{a})", f"({a}//{b})", f"({b}//{a})")
        yield from (f"minimum({a},{b})", f"maximum({a},{b})")
    yield from ("*".join(some) for count in range(3, len(names) + 1) for some in itertools.combinations(names, count))


def _in_steps(core: str, xs: list[int], ys: list[int]) -> str | None:
    """Of the form (core + shift) // block * factor + rest, or core up to a limit."""
    (x0, y0), (x1, y1) = min(zip(xs, ys, strict=True)), max(zip(xs, ys, strict=True))
    if x1 == x0 or y1 <= y0:
        return None
    slope = (y1 - y0) // (x1 - x0)
    if all(y - y0 == slope * (x - x0) for x, y in zip(xs, ys, strict=True)):
        return core + f"*{slope}" * (slope != 1) + (f"{y0 - slope * x0:+}" if y0 != slope * x0 else "")
    if all(y == min(x, y1) for x, y in zip(xs, ys, strict=True)):
        return f"minimum({core},{y1})"
    factor = math.gcd(*ys)
    for block in (*(1 << bits for bits in range(1, 12)), *range(3, 257)):
        least = max(block * (y // factor) - x for x, y in zip(xs, ys, strict=True))
        most = min(block * (y // factor + 1) - 1 - x for x, y in zip(xs, ys, strict=True))
        shifts = [shift for shift in (0, block - 1) if least <= shift <= most] or [least] * (least == most)
        if shifts:
            return (f"({core}{shifts[0]:+})" if shifts[0] else core) + f"//{block}" + f"*{factor}" * (factor != 1)
    return None


def shapes_of(points: Sequence[Point], axes: Sequence[str]) -> dict[str, list[str]]:
    """`axes` are those of the inputs."""
    cores = {core: [size_of(core, point.sizes) for point in points] for core in _cores(list(points[0].sizes), axes)}
    shapes: dict[str, list[str]] = {}
    for name, first in points[0].outputs.items():
        shapes[name] = []
        for axis in range(first.ndim):
            ys = [point.outputs[name].shape[axis] for point in points]
            fitting = itertools.chain(
                [str(ys[0])] * (len({*ys}) == 1),
                (core for core, xs in cores.items() if xs == ys),
                filter(None, (_in_steps(core, xs, ys) for core, xs in cores.items())),
            )
            if (size := next(fitting, None)) is None:
                raise InputError(
                    f"the size of axis {axis} of {name} does not follow from the dimensions, so a sweep has no room "
                    "for it; pad it to a size that does, or judge single calls with match"
                )
            shapes[name].append(size)
    return shapes


def work_of(points: Sequence[Point]) -> str:
    """Each place in the code is taken to cost a product of powers of the sizes."""
    names = list(points[0].sizes)
    totals: dict[tuple[float, ...], float] = collections.defaultdict(float)
    for place, (kind, weight) in itertools.product(
        dict.fromkeys(key for one in points for key in one.costs), enumerate((_WORK_OF_A_STEP, _WORK_OF_AN_ELEMENT))
    ):
        seen = [point for point in points if place in point.costs and point.costs[place][kind] > 0]
        if not seen:
            continue
        sizes = numpy.log([[point.sizes[name] for name in names] for point in seen])
        costs = numpy.log([point.costs[place][kind] for point in seen])
        slopes = numpy.linalg.lstsq(sizes - sizes.mean(0), costs - costs.mean(), rcond=1e-6)[0]
        powers = numpy.clip(numpy.round(2 * slopes) / 2, 0, 4)
        totals[tuple(powers.tolist())] += weight * math.exp((costs - sizes @ powers).mean()) * len(seen) / len(points)
    terms = (
        f"{factor:.1e}"
        + "".join(
            f" * {name}" + f"**{power:g}" * (power != 1) for name, power in zip(names, powers, strict=True) if power
        )
        for powers, factor in sorted(totals.items())
    )
    return " + ".join(terms) or "0"
