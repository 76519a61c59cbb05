"""Functions of single elements."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch


def _in_f32(function: Callable[..., Any]) -> Callable[..., Any]:
    def rewrite(**given: Any) -> Any:
        dtype = functools.reduce(torch.promote_types, (one.dtype for one in given.values()))
        return function(*(one.float() for one in given.values())).to(
            dtype if dtype.is_floating_point else torch.float32
        )

    return rewrite


def _asin(x: Any) -> Any:
    return 2 * torch.atan(x / (1 + torch.sqrt((1 - x) * (1 + x))))


def _is_negative(x: Any) -> Any:
    """-0 is, and only an exact zero has a sign that counts."""
    return (x < 0) | ((x == 0) & (x.float().view(torch.int32) < 0)) if x.is_floating_point() else x < 0


def _atan2(y: Any, x: Any) -> Any:
    is_steep = y.abs() > x.abs()
    angle = torch.atan(torch.where(is_steep, x, y) / torch.where(is_steep, y, torch.where(x == 0, 1, x)))
    half_turn = torch.where(_is_negative(y), -math.pi, math.pi)
    return torch.where(is_steep, half_turn / 2 - angle, torch.where(_is_negative(x), half_turn + angle, angle))


def _fmod(self: Any, other: Any) -> Any:
    return self - torch.div(self, other, rounding_mode="trunc") * other


def _frexp(self: Any) -> Any:
    magnitude = self.float().abs()
    is_tiny = magnitude < 2.0**-100
    field = torch.where(is_tiny, magnitude * 2.0**64, magnitude).view(torch.int32) >> 23
    exponent = torch.where((magnitude == 0) | (field == 255), 0, field - torch.where(is_tiny, 190, 126).int())
    return (self.float() * 2.0 ** -(exponent // 2) * 2.0 ** (exponent // 2 - exponent)).to(self.dtype), exponent


REWRITES: dict[str, Callable[..., Any]] = {
    "native_dropout": lambda input, **_: (input.clone(), torch.ones_like(input, dtype=torch.bool)),
    "asin": _in_f32(_asin),
    "acos": _in_f32(lambda x: math.pi / 2 - _asin(x)),
    "atan2": _in_f32(_atan2),
    "sinh": _in_f32(lambda x: (x.exp() - (-x).exp()) / 2),
    "cosh": _in_f32(lambda x: (x.exp() + (-x).exp()) / 2),
    "asinh": _in_f32(
        lambda x: torch.where(x < 0, -(torch.sqrt(x * x + 1) - x).log(), (torch.sqrt(x * x + 1) + x).log())
    ),
    "acosh": _in_f32(lambda x: (x + torch.sqrt((x - 1) * (x + 1))).log()),
    "atanh": _in_f32(lambda x: ((1 + x) / (1 - x)).log() / 2),
    "hypot": _in_f32(lambda a, b: torch.sqrt(a * a + b * b)),
    "signbit": lambda self: _is_negative(self),
    "copysign": lambda self, other: torch.where(
        _is_negative(torch.full((), other) if isinstance(other, int | float) else other), -self.abs(), self.abs()
    ),
    "fmod": _fmod,
    "frexp": _frexp,
    "fmax": lambda self, other: torch.maximum(
        torch.where(self.isnan(), other, self), torch.where(other.isnan(), self, other)
    ),
    "fmin": lambda self, other: torch.minimum(
        torch.where(self.isnan(), other, self), torch.where(other.isnan(), self, other)
    ),
    "equal": lambda self, other: self.shape == other.shape and bool((self == other).all()),
    "allclose": lambda self, other, **how: bool(torch.isclose(self, other, **how).all()),
}
