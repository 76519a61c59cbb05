"""Tells whether a numerical kernel is right: print(normcheck.check(my_rms_norm, op="rms_norm"))."""

from normcheck._capture import capture
from normcheck._check import assert_correct, check, infer, judge
from normcheck._core import InputError
from normcheck._declare import kernel
from normcheck._formula import formula
from normcheck._kernel import Kernel
from normcheck._match import assert_matches, match
from normcheck._module import module
from normcheck._operator import Formula
from normcheck._report import Inference, Report, Undecided
from normcheck._watch import watch

__all__ = [
    "Formula",
    "Inference",
    "InputError",
    "Kernel",
    "Report",
    "Undecided",
    "assert_correct",
    "assert_matches",
    "capture",
    "check",
    "formula",
    "infer",
    "judge",
    "kernel",
    "match",
    "module",
    "watch",
]
