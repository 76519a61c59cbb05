"""A kernel, prepared for one case."""

import contextlib
import math
from collections.abc import Collection, Mapping
from typing import Any

from normcheck import _core, _header
from normcheck._arrays import FP4_TYPES, Operand, arrays_of, describe, is_torch, require_values, type_name
from normcheck._kernel import Kernel, texts_of
from normcheck._names import output_name
from normcheck._operator import operator
from normcheck._pairing import keyed
from normcheck._signature import Signature
from normcheck._views import as_view, view_in


class WrongAnswer(Exception):
    """What the function returned is not what the operator gives."""


class PlainCall:
    def __init__(self, kernel: Kernel, signature: Signature, call: _header.Call, private: bool) -> None:
        self.kernel = kernel
        self.signature = signature
        self.operator = operator(kernel.op)
        self.overwrites = texts_of(kernel._declared.get("overwrites", "")) + self.operator.overwrites
        self.case_id = call.id.decode()
        self.stream = call.stream
        with self.surroundings():
            copies: dict[int, Any] | None = {} if private else None
            flags = [name for name, one in (self.operator.inputs | self.operator.outputs).items() if one.is_boolean]
            library = arrays_of(kernel.arrays, kernel.device, kernel._is_copied)
            self.operands = [Operand(one, library, copies, flags) for one in _header.items(call.tensors)]
            self.values = self._options_of(call) | {operand.name: operand.array for operand in self.operands}
            if view := view_in(self.case_id):
                inputs = operator(call.op.decode()).inputs
                for name in [operand.name for operand in self.operands if not operand.is_output]:
                    self.values[name] = as_view(view, self.values[name], bool(inputs[name].gradient_of))
            self.given = self.values  # what the function gets
            self.prepare()
        self.result: Any = None

    def _options_of(self, call: _header.Call) -> dict[str, Any]:
        described = operator(call.op.decode()).options
        texts = {option.name.decode(): option.text.decode() for option in _header.items(call.options)}
        return {
            name: described[name].value_of(text) for name, text in texts.items() if name not in self.operator.inputs
        }

    def surroundings(self, gradients: bool = False) -> contextlib.ExitStack:
        stack = contextlib.ExitStack()
        if self.kernel.arrays == "numpy":
            import numpy

            stack.enter_context(numpy.errstate(all="ignore"))
            return stack
        import torch

        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(gradients))
        if self.kernel.device == "cuda" and not self.kernel._is_copied:
            stack.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(self.stream)))
        return stack

    def prepare(self) -> None:
        self.positional, self.keywords = self.signature.arguments(self.values)

    def run(self) -> None:
        self.result = None  # so that its memory can be used again
        with self.surroundings():
            self.result = self.kernel.function(*self.positional, **self.keywords)

    def finish(self) -> None:
        with self.surroundings():
            for name, value in self.values.items():
                if is_torch(value):
                    require_values(f"after the call, {name}", value)
            results = self.results()
            for operand in self.operands:
                if operand.is_output and operand.name in results:
                    operand.assign(self._fitting(operand, results))
                operand.hand_back()
            if self.kernel.backward or self.kernel.device != "cpu":
                self._spoil(results)

    def _spoil(self, results: Mapping[str, Any]) -> None:
        """An allocator that hands this memory out again would give the next call on the case its answer."""
        ours = {operand.array.untyped_storage().data_ptr() for operand in self.operands}
        for value in results.values():
            if is_torch(value) and value.is_floating_point() and value.untyped_storage().data_ptr() not in ours:
                with contextlib.suppress(RuntimeError):  # it cannot be written to
                    value.detach().fill_(float("nan"))

    def results(self) -> Mapping[str, Any]:
        results = self.named(self.result, [operand.name for operand in self.operands if operand.is_output])
        accumulates = texts_of(self.kernel._declared.get("accumulates", ""))
        updates = self._updates()
        for operand in self.operands:
            if not operand.is_output or operand.name in self.signature.names:
                continue
            if operand.name not in results and self.operator.outputs[operand.name].feature:
                continue  # the core knows whether it is due
            if operand.name not in results:
                message = f"it gives no {operand.name}; return it in a dict or a tuple, or take it as a parameter"
                advice = f'; if it updates its inputs, declare: overwrites="{",".join(updates.values())}"'
                raise WrongAnswer(message + advice if operand.name in updates else message)
            if operand.name in accumulates:
                raise WrongAnswer(f"it is to accumulate {operand.name}, so it must take that as a parameter")
        return results

    def _updates(self) -> dict[str, str]:
        """The inputs that it takes, by the outputs that are their new values, unless it takes those too."""
        names = self.signature.names
        return {new: old for old, new in self.operator.updates.items() if old in names and new not in names}

    def named(self, result: Any, present: Collection[str]) -> Mapping[str, Any]:
        """`present` are the outputs that the case has."""
        outputs = self.operator.outputs
        results = {
            key if key in outputs else output_name(key, outputs): one for key, one in (keyed(result) or {}).items()
        }
        updated = {
            new: self.given[old] for new, old in self._updates().items() if old in self.overwrites and old in self.given
        }
        if not isinstance(result, Mapping | tuple | list):
            results = {self.operator.main_output: result}
        elif not isinstance(result, Mapping) and not (results and results.keys() <= outputs.keys()):
            results = dict(zip(self._names_in_tuple(len(result), present, updated), result, strict=True))
        ours = self.operator.aliases_among(results.keys() - outputs.keys())
        for name in results.keys() - ours.keys() - outputs.keys():
            raise WrongAnswer(f"it returns {name!r}, which is none of {', '.join(outputs)}")
        return updated | {ours.get(name, name): value for name, value in results.items() if value is not None}

    def _names_in_tuple(self, length: int, present: Collection[str], updated: Collection[str]) -> list[str]:
        """The outputs that are due; or the optional ones too; or also the usual ones that this case does without."""
        outputs = self.operator.outputs.values()
        due = [one.name for one in outputs if one.name in present and not one.feature]
        offered = [one.name for one in outputs if one.name in present]
        usual = [one.name for one in outputs if one.name in present or one.is_usual]
        for names in (due, offered, usual, [name for name in due if name not in updated]):
            if len(names) == length:
                return names
        forms = " or ".join(f"({', '.join(names)})" for names in dict.fromkeys(map(tuple, (due, usual))))
        raise WrongAnswer(f"it returns a tuple of {length}; return {forms}, or a dict of outputs")

    def _fitting(self, operand: Operand, results: Mapping[str, Any]) -> Any:
        name, value = operand.name, results[operand.name]
        if not hasattr(value, "shape") or not hasattr(value, "dtype"):
            raise WrongAnswer(f"its {name} is a {type(value).__name__}, not a tensor")
        if is_torch(value):
            require_values(f"its {name}", value)
        # Statistics and other values for each row may be a column or one vector, and a scalar a vector of one.
        is_optional = name in self.operator.outputs and self.operator.outputs[name].feature
        is_strict = operand.is_matrix and not is_optional
        given, due = (tuple(n for n in shape if n != 1 or is_strict) for shape in (value.shape, operand.shape))
        if given != due and (is_strict or given != (math.prod(due),)):
            raise WrongAnswer(f"its {name} has the shape {tuple(value.shape)}, but {operand.shape} is due")
        actual = type_name(value.dtype)
        if actual == operand.type or (actual, operand.type) == ("i32", "i64"):
            return value
        if (actual == "u8" and operand.type in FP4_TYPES) or (actual, operand.type) == ("e2m1x2", "u8"):
            return value.view(operand.array.dtype)
        message = f"its {name} has the type {actual}, but {operand.type} is due"
        if actual != "f64":
            message += f'; if that is meant, declare: types="{name}={actual}"'
            with contextlib.suppress(_core.InputError):
                tensors = [describe(*entry) for entry in results.items()]
                found = _core.call(
                    "find_choice", id=self.case_id, types=f"{name}={actual}", tensors=[saved for saved, _ in tensors]
                )
                message += f', options="{found["choice"]}"' if found["choice"] else ""
        raise WrongAnswer(message)


class TrainingCall(PlainCall):
    """The forward pass on inputs that need gradients, since libraries switch kernels on that."""

    def prepare(self) -> None:
        gradients = operator(self.operator.backward).outputs.values()
        self.gradient_names = {one.gradient_of: one.name for one in gradients}  # by their inputs
        wanted = [name for name in self.gradient_names if self.values.get(name) is not None and self.learns(name)]
        self.leaves = {name: self.values[name].detach().requires_grad_() for name in wanted}

    def learns(self, name: str) -> bool:
        return True

    def run(self) -> None:
        self.result = None
        with self.surroundings(gradients=True):
            # Autograd lets nothing be written into a leaf.
            inputs = {name: leaf.clone() if name in self.overwrites else leaf for name, leaf in self.leaves.items()}
            self.given = self.values | inputs
            positional, keywords = self.signature.arguments(self.given)
            self.result = self.kernel.function(*positional, **keywords)


class AutogradCall(TrainingCall):
    """The backward pass of a forward function."""

    def learns(self, name: str) -> bool:
        """An input whose gradient the case does not have is frozen."""
        return self.gradient_names[name] in self.values

    def prepare(self) -> None:
        import torch

        backward = operator(self.operator.backward)
        for one in backward.outputs.values():  # where no gradient depends on an input's values, the case has none
            if one.name in self.values and one.gradient_of not in self.values:
                self.values[one.gradient_of] = torch.zeros_like(self.values[one.name])
        super().prepare()
        super().run()
        incoming = {
            one.gradient_of: self.values[one.name]
            for one in backward.inputs.values()
            if one.gradient_of and one.name in self.values
        }
        forward = self.named(self.result, incoming.keys())
        for name in [name for name in incoming if not getattr(forward.get(name), "requires_grad", False)]:
            # One of several outputs may depend on frozen inputs alone.
            if "/frozen=" not in self.case_id or len(incoming) == 1:
                raise WrongAnswer(f"autograd does not reach its {name}")
            del incoming[name]
        self.outputs = [forward[name] for name in incoming]
        self.gradients = [gradient.reshape(forward[name].shape) for name, gradient in incoming.items()]
        accumulates = texts_of(self.kernel._declared.get("accumulates", ""))
        self.starts = {name: self.values.get(own) for name, own in self.gradient_names.items() if own in accumulates}

    def run(self) -> None:
        import torch

        for name, leaf in self.leaves.items():
            leaf.grad = self.starts.get(name)
        with self.surroundings():
            torch.autograd.backward(self.outputs, self.gradients, retain_graph=True)

    def results(self) -> Mapping[str, Any]:
        for name, leaf in self.leaves.items():
            if leaf.grad is None:
                raise WrongAnswer(f"autograd gives no gradient for {name}")
        return {self.gradient_names[name]: leaf.grad for name, leaf in self.leaves.items()}
