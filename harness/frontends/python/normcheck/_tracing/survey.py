"""Runs a function at small sizes, to learn which sizes it takes, what it gives there, and what that costs."""

import bisect
import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from normcheck._core import InputError
from normcheck._recorders import Unrecorded
from normcheck._tracing.drawing import draw, made, tensors_in_case
from normcheck._tracing.signatures import Declared, size_of
from normcheck._tracing.tracer import place_of_call, plain_name, tensors_in

_MOST_STEPS = 20_000
_MOST_ELEMENTS = 1 << 23  # of the inputs, unless the first case that works has more
_MOST_WORK = 3e7  # elements of all its steps
_LARGE = 200  # a size past the usual blocks
_TOO_COSTLY = "it takes too long at these sizes"


@dataclasses.dataclass
class Point:
    """A case on which the function works."""

    sizes: dict[str, int]
    dtype: str
    inputs: dict[str, Any]
    outputs: dict[str, Any]
    costs: dict[Any, list[float]]  # steps and elements, by the place and the operator


class _Costs(collections.defaultdict[Any, list[float]]):
    def __init__(self) -> None:
        super().__init__(lambda: [0, 0])
        self._steps = 0

    def note(self, func: Any, args: Any, result: Any) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise Unrecorded(_TOO_COSTLY)
        elements = 0 if func.is_view else max((one.numel() for one in tensors_in([*args, result])), default=0)
        is_product = plain_name(func) in ("mm", "bmm", "addmm", "baddbmm")
        cost = self[place_of_call(), func]
        cost[0] += 1
        cost[1] += elements + (result.numel() * args[-1].shape[-2] / 8 if is_product else 0)


class Survey:
    """`hints` are sizes at which the function is likely to work."""

    def __init__(self, declared: Declared, dtype: str, is_exact: bool, hints: Mapping[str, int]) -> None:
        self.conditions: list[str] = []  # beside the user's own
        self.made: list[str] = []  # the inputs that the user's function makes
        self._declared, self._dtype, self._is_exact = declared, dtype, is_exact
        self._tried: dict[Any, Point | None] = {}
        self._errors: list[str] = []
        self._always_tried = 1 << 28  # elements of the inputs
        self._most_elements: float = _MOST_ELEMENTS
        self._is_too_costly = False
        base = next(filter(None, map(self.at, self._starts(hints))), None)
        if base is None:
            raise InputError(f"the formula works at none of the sizes that were tried: {self._errors[0]}")
        self.base = self._lowered(base)
        self._always_tried = 8 * sum(one.numel() for one in self.base.inputs.values())
        self._find_relations()
        for name in declared.examples:
            self._find_conditions(name)

    @property
    def points(self) -> list[Point]:
        """Those that meet the conditions; a size of 1 may work only since it broadcasts."""
        found = {id(point): point for point in self._tried.values() if point and point.dtype == self._dtype}
        return [point for point in found.values() if all(size_of(one, point.sizes) for one in self.conditions)]

    @property
    def refused(self) -> list[dict[str, int]]:
        """For each of the conditions, some sizes that break it, and on which the function raises."""
        failed = [
            dict(zip(self._declared.examples, key, strict=False))
            for key, point in self._tried.items()
            if not point and key[-1] == 1
        ]
        return [
            sizes for one in self.conditions for sizes in [sizes for sizes in failed if not size_of(one, sizes)][-3:]
        ]

    def at(self, sizes: Mapping[str, int], dtype: str = "", seeds: Sequence[int] = (1, 2, 3)) -> Point | None:
        """At the nearest sizes that meet the conditions so far. Whether it works may hang on the values."""
        elements = sum(math.prod(one.shape) for one in self._declared.shaped(sizes))
        self._is_too_costly = elements > max(self._most_elements, min(self._always_tried, 1 << 28))
        for seed in seeds:
            if not self._is_too_costly and (point := self._attempt(sizes, dtype or self._dtype, seed)):
                return point
        return None

    def _attempt(self, sizes: Mapping[str, int], dtype: str, seed: int) -> Point | None:
        declared, costs = self._declared, _Costs()
        try:
            case = draw(declared, [*declared.where, *self.conditions], sizes, dtype, seed)
        except InputError as error:
            self._errors.append(str(error))
            return None
        sizes = {name: case["sizes"][name] for name in declared.examples}
        if (key := (*sizes.values(), dtype, seed)) in self._tried:
            return self._tried[key]
        self._tried[key] = None
        try:
            inputs = tensors_in_case(declared, case) | (own := made(declared, case))
            outputs = declared.code(dtype).run(inputs, self._is_exact, costs.note)
        except Unrecorded as error:
            self._errors.append(str(error))
            self._is_too_costly = _TOO_COSTLY in str(error)
            return None
        self.made = list(own)
        work = sum(elements for _, elements in costs.values()) / (1 + sum(one.numel() for one in inputs.values()))
        self._most_elements = min(self._most_elements, _MOST_WORK / max(work, 1))
        if all(one.numel() for one in outputs.values()):
            self._tried[key] = Point(sizes, dtype, inputs, outputs, costs)
        self._errors.append("an output has no elements")
        return self._tried[key]

    def _starts(self, hints: Mapping[str, int]) -> Iterator[dict[str, int]]:
        names = list(self._declared.examples)
        smalls = [{name: 3 + i for i, name in enumerate(names)}, *(dict.fromkeys(names, size) for size in (4, 8))]
        yield from smalls
        for count in range(1, min(len(names), 3) + 1):
            for raised in itertools.combinations(names, count):
                yield from (small | {name: hints[name] for name in raised} for small in smalls[:2])
                yield smalls[1] | dict.fromkeys(raised, 128)
        yield from (dict(hints), dict(self._declared.examples))

    def _lowered(self, point: Point) -> Point:
        for name in point.sizes:
            smaller = (size for size in (4, 8, 16, 32, 64, 128, 256) if 2 * size <= point.sizes[name] > 16)
            point = next(filter(None, (self.at(point.sizes | {name: size}, seeds=[1]) for size in smaller)), point)
        return point

    def _refuses(self, **changes: int) -> bool:
        return self.at(self.base.sizes | changes) is None and not self._is_too_costly

    def _find_relations(self) -> None:
        """Where a dimension cannot grow alone, another may have to be a multiple of it, or as large, or the same."""
        sizes = self.base.sizes
        stuck = {
            name: size for name in sizes for size in (4 * sizes[name], sizes[name] + 1) if self._refuses(**{name: size})
        }
        pairs = [
            (small, large) for small in stuck for large in sizes if large != small and sizes[large] >= sizes[small]
        ]
        related = set()
        for factor, (small, large) in itertools.product((2, 1), pairs):
            size = stuck[small]
            # A relation that was found meanwhile may have freed it.
            if frozenset((small, large)) in related or not self._refuses(**{small: size}):
                continue
            if not self.at(sizes | {small: size, large: factor * size}):
                continue
            related.add(frozenset((small, large)))
            sign = "==" if factor == 1 else "%" if self._refuses(**{small: size, large: 2 * size + 1}) else ">="
            self.conditions.append(f"{large}{sign}{small}" + "==0" * (sign == "%"))

    def _find_conditions(self, name: str) -> None:
        size = self.base.sizes[name]
        steps = (step for step in range(1, size + 1) if size % step == 0)
        step = next((s for s in steps if not any(self._refuses(**{name: size + k * s}) for k in (1, 2))), None)
        if step is None:
            # One that takes only powers of two, say, stays open, and the cases that it refuses are told of.
            others = (other for other in (2 * size, size // 2, size - 1, size + 1, size + 2) if 1 < other != size)
            self.conditions += [f"{name}=={size}"] * all(self._refuses(**{name: other}) for other in others)
            return
        below = range(step, size + 1, step)
        least = below[bisect.bisect_left(below, True, key=lambda one: not self._refuses(**{name: one}))]
        above = range(size, max(_LARGE, 4 * size) + step, step)
        self.conditions += [f"{name}%{step}==0"] * (step > 1) + [f"{name}>={least}"] * (least > step)
        if self._refuses(**{name: above[-1]}):
            most = above[bisect.bisect_left(above, True, key=lambda one: self._refuses(**{name: one})) - 1]
            self.conditions.append(f"{name}<={most}")
        for other in (least, least + step, above[len(above) // 3]):
            self.at(self.base.sizes | {name: other}, seeds=[2])

    def add_limits(self, conditions: Sequence[str]) -> None:
        """Takes over those upper limits that the function has, or that cannot be tried."""
        for found in filter(None, (re.fullmatch(r"(\w+)<=(\d+)", one) for one in conditions)):
            if self.at(self.base.sizes | {found[1]: int(found[2]) + 1}) is None:
                self.conditions.append(found[0])
