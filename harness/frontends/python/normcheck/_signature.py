"""How a function takes an operator's tensors and options, and what its parameters declare without a word."""

import contextlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from inspect import Parameter
from typing import Any

from normcheck._core import InputError
from normcheck._kernel import Kernel, text_of, texts_of
from normcheck._names import formula_name
from normcheck._operator import ROW_DIMS, operator


def taking(names: Iterable[str], function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of keywords, as one with these parameters."""

    def named(**keywords: Any) -> Any:
        return function(**keywords)

    vars(named)["__signature__"] = inspect.Signature([Parameter(name, Parameter.KEYWORD_ONLY) for name in names])
    return named


class Signature:
    """Parameters go by name if each has a name of the operator's, and else by position. For rms_norm:

    f(x, weight, eps, residual=None) is called as f(x=x, weight=gamma, eps=eps, residual=residual);
    f(input, w, e) as f(x, gamma, eps), and f(input, w, dim=-1, epsilon=1e-6) as f(x, gamma, epsilon=eps);
    f(input, eps, weight) as f(input=x, eps=eps, weight=gamma), since only the first has a name of its own;
    f(gamma, input) is refused, since the first position would give x to a parameter named gamma.
    """

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._op = op = operator(kernel.op)
        try:
            self._signature = inspect.signature(kernel.function)
        except (TypeError, ValueError):  # a built-in
            self._signature = inspect.Signature([Parameter("arguments", Parameter.VAR_POSITIONAL)])
        preset = getattr(kernel.function, "keywords", {})  # of a partial
        self._known = {*op.inputs, *op.outputs, *(name for name, option in op.options.items() if option.is_told)}
        theirs = {*self._signature.parameters, *preset}
        texts = {name: name if name in self._known else formula_name(name) for name in theirs}
        # By the function's names.
        self._ours = {name: ours for name, ours in texts.items() if ours in self._known} | op.aliases_among(theirs)
        self._preset = {self._ours[name]: value for name, value in preset.items() if name in self._ours}
        parameters = [one for one in self._signature.parameters.values() if one.name not in preset]
        named = [one.replace(name=self._ours[one.name]) for one in parameters if one.name in self._ours]
        # What has a default and cannot be given by position is the function's own affair.
        strangers = [
            one
            for one in parameters
            if one.name not in self._ours and (one.kind != one.KEYWORD_ONLY or one.default is one.empty)
        ]
        # What a kernel must ask for, such as a mask, only goes to a parameter of its name.
        self._usual = [
            name
            for name in op.by_position
            if (op.inputs[name].is_usual if name in op.inputs else not op.options[name].feature)
        ]
        self._keywords = {ours: name for name, ours in self._ours.items()}
        chosen = self._by_position(parameters) if strangers or not named else named
        if chosen is None and named and all(one.default is not one.empty for one in strangers):
            chosen = named
        if chosen is None and named and op.main_input not in self._keywords and strangers[0] is parameters[0]:
            self._keywords[op.main_input] = strangers[0].name
            if strangers[0].kind <= Parameter.POSITIONAL_OR_KEYWORD and all(
                one.default is not one.empty for one in strangers[1:]
            ):
                chosen = [strangers[0].replace(name=op.main_input), *named]
        if chosen is None:
            raise InputError(
                f"{kernel.name}{self._signature} cannot be called for {kernel.op}: "
                + (f"by position it would get ({', '.join(self._usual)}), and " if self._usual else "")
                + f"by name each parameter must be one of {', '.join(sorted(self._known))}"
                + (f", which {strangers[0].name} is not" if strangers else "")
            )
        self._parameters = chosen
        self.names = [one.name for one in chosen]
        switches = {name for name, one in op.options.items() if one.kind == "number" and one.default == "0"}
        self._off_as_none = {one.name for one in chosen if one.default is None and one.name in switches}

    def _by_position(self, parameters: list[Parameter]) -> list[Parameter] | None:
        """None if that would give a parameter something else than its name says. Options go by name where they can."""
        tensors = [name for name in self._usual if name in self._op.inputs]
        slots = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
        if not tensors or any(self._ours.get(slot, name) != name for slot, name in zip(slots, tensors, strict=False)):
            return None
        others = [name for name in self._op.by_position if name not in tensors and name not in self._preset]
        by_name = {self._ours.get(one.name): one for one in parameters if one.kind != one.POSITIONAL_ONLY}
        keywords = [by_name[name].replace(name=name, kind=Parameter.KEYWORD_ONLY) for name in others if name in by_name]
        options = [name for name in others if name in self._usual and name not in by_name]
        # All of them, or else as few as will do.
        for positional in (tensors + options[:count] for count in (len(options), *range(len(options)))):
            self._parameters = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in positional] + keywords
            arguments, named = self.arguments({})
            with contextlib.suppress(TypeError):
                self._signature.bind(*arguments, **named)
                return self._parameters
        return None

    def arguments(self, values: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """A tensor that the case lacks is None. So is an option that is off, for a parameter such as softcap=None."""
        values = {name: value for name, value in values.items() if name not in self._off_as_none or value != 0}
        positional = [values.get(one.name) for one in self._parameters if one.kind == one.POSITIONAL_ONLY]
        named = [one.name for one in self._parameters if one.kind != one.POSITIONAL_ONLY]
        return positional, {self._keywords[name]: values.get(name) for name in named}

    def implied(self) -> dict[str, str]:
        """A tensor that is required is always there, one that is not taken never, and one with a default may be."""
        op, taken = self._op, {one.name: one for one in self._parameters}
        said = texts_of(self._kernel._declared.get("supports", ""))
        supports = [one.feature for one in op.outputs.values() if one.name in taken and one.name not in op.inputs]
        supports += ["nd"] if ROW_DIMS in taken else []
        reads_saved = any(one.is_saved and one.name in taken for one in op.inputs.values())
        options = [] if reads_saved else [op.recomputing]
        for name, option in op.options.items():
            if name in op.inputs and option.kind == "flag":
                if name not in taken:
                    options += [f"{name}=false"] if option.default == "true" else []
                elif taken[name].default is None:
                    # Only our own name declares it: many an RMSNorm has bias=None, and never looks at it.
                    supports += [option.feature] if self._keywords.get(name) == name else []
                elif option.default == "false" and option.feature not in said:
                    options.append(f"{name}=true")
            elif name in taken and option.is_told:
                supports.append(option.feature)
            elif name == ROW_DIMS:  # it cannot tell where a row starts, which a flat tensor does not need
                options += [f"{name}=1"] if {"nd", "any_strides"} & {*said} else []
            elif option.is_told and option.kind in ("number", "integer") and not option.feature and not reads_saved:
                options.append(f"{name}={option.default}")  # a number that it does not take is built in
        for name, value in self._preset.items():
            options += (
                [f"{name}={text_of(value)}"]
                if name in op.options and name not in op.inputs and value is not None
                else []
            )
        supports.append("optional_outputs")
        declared = {"options": options, "supports": list(dict.fromkeys(supports)), "overwrites": op.overwrites}
        return {field: ",".join(filter(None, names)) for field, names in declared.items()}
