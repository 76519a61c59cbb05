"""How a function takes an operator's tensors and options, and what its parameters declare without a word."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from inspect import Parameter
from typing import Any

from normcheck import _core
from normcheck._core import InputError
from normcheck._kernel import Kernel, texts_of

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
        known = {*operator["inputs"], *operator["outputs"]}
        known.update(name for name, option in operator["options"].items() if option["told"])
        try:
            signature = inspect.signature(kernel.function)
        except (TypeError, ValueError):  # a built-in
            signature = inspect.Signature([Parameter("arguments", Parameter.VAR_POSITIONAL)])
        # What has a default and cannot be given by position is the function's own affair, as is a partial's keyword.
        preset = getattr(kernel.function, "keywords", {})
        parameters = [
            one
            for one in signature.parameters.values()
            if one.name not in preset
            and (one.name in known or one.kind != one.KEYWORD_ONLY or one.default is one.empty)
        ]
        strangers = [one.name for one in parameters if one.name not in known]
        self._parameters = (
            parameters if parameters and not strangers else self._by_position(signature, strangers, known)
        )
        self.names = [one.name for one in self._parameters]

    def _by_position(self, signature: inspect.Signature, strangers: list[str], known: set[str]) -> list[Parameter]:
        names = _POSITIONS.get(self._kernel.op)
        try:
            signature.bind(*(names or ()))
        except TypeError:
            names = None
        if names is None:
            position = _POSITIONS.get(self._kernel.op)
            raise InputError(
                f"{self._kernel.name}{signature} cannot be called for {self._kernel.op}: "
                + (f"by position it would get ({', '.join(position)}), and " if position else "")
                + f"by name each parameter must be one of {', '.join(sorted(known))}"
                + (f", which {strangers[0]} is not" if strangers else "")
            )
        return [Parameter(name, Parameter.POSITIONAL_ONLY) for name in names]

    def arguments(self, values: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """A tensor that the case lacks is None."""
        positional = [values.get(one.name) for one in self._parameters if one.kind == one.POSITIONAL_ONLY]
        return positional, {
            one.name: values.get(one.name) for one in self._parameters if one.kind != one.POSITIONAL_ONLY
        }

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
        return {"options": ",".join(options), "supports": ",".join(filter(None, supports))}

    def _reads(self, tensor: str) -> bool:
        return tensor in self.names and tensor in self._operator["inputs"]

    def _writes(self, output: str) -> bool:
        return output in self.names and output in self._operator["outputs"]
