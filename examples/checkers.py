"""normcheck in the place of the tolerances of two other harnesses."""

from collections.abc import Callable
from typing import Any

import normcheck


def helion_check(formula: Callable[..., Any], *arguments: Any) -> Callable[[Any, Any], None]:
    """For helion.kernel(autotune_baseline_accuracy_check_fn=...), with the arguments that the kernel is tuned on.

    Helion hands it a config's result and the baseline's, and drops the config on an AssertionError. This is for a
    kernel that returns its results, and writes to no argument.
    """

    def check(actual: Any, _baseline: Any) -> None:
        normcheck.assert_matches(actual, formula, *arguments)

    return check


def gpu_mode_check(ref_kernel: Callable[[Any], Any]) -> Callable[[Any, Any], tuple[bool, str]]:
    """For a problem's reference.py: check_implementation = gpu_mode_check(ref_kernel)."""

    def check_implementation(data: Any, output: Any) -> tuple[bool, str]:
        try:
            report = normcheck.match(output, ref_kernel, data)
        except normcheck.InputError as error:  # such as another shape
            return False, str(error)
        return report.ok, "" if report.ok else str(report)

    return check_implementation
