"""How a function takes an operator's tensors and options, and what its parameters declare without a word."""

import contextlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from inspect import Parameter
from typing import Any

from normcheck import _core
from normcheck._core import InputError
from normcheck._kernel import Kernel, text_of, texts_of

_EPS_NAMES = {"eps", "epsilon", "variance_epsilon"}
_POSITIONS = {
    "layer_norm": ["x", "gamma", "beta", "eps"],
    "rms_norm": ["x", "gamma", "eps"],
    "log_softmax": ["x"],
    "cross_entropy": ["logits", "target"],
}


def taking(names: Iterable[str], function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of keywords, as one with these parameters."""

    def named(**keywords: Any) -> Any:
        return function(**keywords)

    vars(named)["__signature__"] = inspect.Signature([Parameter(name, Parameter.KEYWORD_ONLY) for name in names])
    return named


class Signature:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._operator = operator = _core.operator(kernel.op)
        try:
            self._signature = inspect.signature(kernel.function)
        except (TypeError, ValueError):  # a built-in
            self._signature = inspect.Signature([Parameter("arguments", Parameter.VAR_POSITIONAL)])
        self._preset = getattr(kernel.function, "keywords", {})  # of a partial
        parameters = [one for one in self._signature.parameters.values() if one.name not in self._preset]
        self._known = {*operator["inputs"], *operator["outputs"]}
        self._known.update(name for name, option in operator["options"].items() if option["told"])
        if "gamma" in self._known and "gamma" not in self._signature.parameters:
            self._known.discard("scale")  # which is then the gain, as Flax calls it
        named = [one for one in parameters if one.name in self._known]
        # What has a default and cannot be given by position is the function's own affair.
        strangers = [
            one
            for one in parameters
            if one not in named and (one.kind != one.KEYWORD_ONLY or one.default is one.empty or one.name in _EPS_NAMES)
        ]
        self._keywords = {one.name: one.name for one in named}  # the function's name, by ours
        chosen = self._by_position(parameters) if strangers or not named else named
        if chosen is None and named and all(one.default is not one.empty for one in strangers):
            chosen = named
        if chosen is None:
            position = _POSITIONS.get(kernel.op)
            raise InputError(
                f"{kernel.name}{self._signature} cannot be called for {kernel.op}: "
                + (f"by position it would get ({', '.join(position)}), and " if position else "")
                + f"by name each parameter must be one of {', '.join(sorted(self._known))}"
                + (f", which {strangers[0].name} is not" if strangers else "")
            )
        self._parameters = chosen
        self.names = [one.name for one in chosen]

    def _by_position(self, parameters: list[Parameter]) -> list[Parameter] | None:
        """None if that would give a parameter something else than its name says. eps goes by name where it has one."""
        if self._kernel.op not in _POSITIONS:
            return None
        tensors = [name for name in _POSITIONS[self._kernel.op] if name != "eps"]
        slots = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
        if any(slot in self._known and slot != name for slot, name in zip(slots, tensors, strict=False)):
            return None
        chosen = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in tensors]
        eps = next((one for one in parameters if one.name in _EPS_NAMES and one.kind != one.POSITIONAL_ONLY), None)
        ways: list[list[Parameter]] = [[]]
        if eps is not None and "eps" in self._known:
            self._keywords["eps"] = eps.name
            ways = [[Parameter("eps", Parameter.KEYWORD_ONLY)]]
        elif "eps" in self._known and not self._preset.keys() & _EPS_NAMES:
            ways.insert(0, [Parameter("eps", Parameter.POSITIONAL_ONLY)])
        for way in ways:
            self._parameters = chosen + way
            positional, keywords = self.arguments({})
            with contextlib.suppress(TypeError):
                self._signature.bind(*positional, **keywords)
                return self._parameters
        return None

    def arguments(self, values: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """A tensor that the case lacks is None."""
        positional = [values.get(one.name) for one in self._parameters if one.kind == one.POSITIONAL_ONLY]
        named = [one.name for one in self._parameters if one.kind != one.POSITIONAL_ONLY]
        return positional, {self._keywords[name]: values.get(name) for name in named}

    def implied(self) -> dict[str, str]:
        """A tensor that is required is always there, one that is not taken never, and one with a default may be."""
        taken = {one.name: one for one in self._parameters}
        said = texts_of(self._kernel._declared.get("supports", ""))
        options: list[str] = []
        supports = [name for name, outputs in (("stats", "rstd"), ("amax", "amax")) if self._writes(outputs)]
        for name, option in self._operator["options"].items():
            if name in self._operator["inputs"] and option["kind"] == "flag":
                if name not in taken:
                    options += [f"{name}=false"] if option["default"] == "true" else []
                elif taken[name].default is None:
                    supports.append(option["feature"])
                elif option["default"] == "false" and option["feature"] not in said:
                    options.append(f"{name}=true")
            elif name in taken and option["told"]:
                supports.append(option["feature"])
            elif name in ("x_zero", "y_zero") or name == "eps" and not self._reads("rstd"):
                options.append(f"{name}={option['default']}")
        if "recompute" in self._operator["options"] and not {"rstd", "y"} & taken.keys():
            options.append("recompute=true")
        for name, value in self._preset.items():
            ours = "eps" if name in _EPS_NAMES else name
            if ours in self._operator["options"] and ours in self._known and ours not in self._operator["inputs"]:
                options.append(f"{ours}={text_of(value)}")
        supports.append("optional_outputs")
        return {"options": ",".join(options), "supports": ",".join(filter(None, supports))}

    def _reads(self, tensor: str) -> bool:
        return tensor in self.names and tensor in self._operator["inputs"]

    def _writes(self, output: str) -> bool:
        return output in self.names and output in self._operator["outputs"]
