"""A kernel, prepared for one case."""

import contextlib
from collections.abc import Mapping
from typing import Any

from normcheck import _core, _header
from normcheck._arrays import Operand, is_torch, type_name
from normcheck._kernel import Kernel, texts_of
from normcheck._signature import Signature

_MAIN_OUTPUTS = ("y", "loss", "dx", "dlogits")
_OPTIONAL_OUTPUTS = ("mean", "rstd", "amax")


class WrongAnswer(Exception):
    """What the function returned is not what the operator gives."""


class PlainCall:
    def __init__(self, kernel: Kernel, signature: Signature, call: _header.Call, private: bool) -> None:
        self.kernel = kernel
        self.signature = signature
        self.stream = call.stream
        with self.surroundings():
            copies: dict[int, Any] | None = {} if private else None
            self.operands = [Operand(one, kernel.arrays, kernel.device, copies) for one in _header.items(call.tensors)]
            self.values = self._options_of(call) | {operand.name: operand.array for operand in self.operands}
            self.prepare()
        self.result: Any = None

    def _options_of(self, call: _header.Call) -> dict[str, Any]:
        described = _core.operator(call.op.decode())["options"]
        self.options = {}
        for option in _header.items(call.options):
            name = option.name.decode()
            convert = {"flag": bool, "number": float, "integer": int}.get(described[name]["kind"])
            self.options[name] = convert(option.number) if convert else option.text.decode()
        tensors = _core.operator(self.kernel.op)["inputs"]
        return {name: value for name, value in self.options.items() if name not in tensors}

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
        if self.kernel.device == "cuda":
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
            results = self.results()
            for operand in self.operands:
                if operand.is_output and operand.name in results:
                    operand.assign(_fitting(operand, results))
                operand.hand_back()
            if self.kernel.backward or self.kernel.device == "cuda":
                self._spoil(results)

    def _spoil(self, results: Mapping[str, Any]) -> None:
        """An allocator that hands this memory out again would give the next call on the case its answer."""
        ours = {operand.array.untyped_storage().data_ptr() for operand in self.operands}
        for value in results.values():
            if is_torch(value) and value.is_floating_point() and value.untyped_storage().data_ptr() not in ours:
                with contextlib.suppress(RuntimeError):  # it cannot be written to
                    value.detach().fill_(float("nan"))

    def results(self) -> Mapping[str, Any]:
        results = self.named(self.result)
        accumulates = texts_of(self.kernel._declared.get("accumulates", ""))
        for operand in self.operands:
            if not operand.is_output or operand.name in self.signature.names:
                continue
            if operand.name not in results and operand.name in _OPTIONAL_OUTPUTS:
                continue  # the core knows whether it is due
            if operand.name not in results:
                raise WrongAnswer(f"it gives no {operand.name}; return it in a dict, or take it as a parameter")
            if operand.name in accumulates:
                raise WrongAnswer(f"it is to accumulate {operand.name}, so it must take that as a parameter")
        return results

    def named(self, result: Any) -> Mapping[str, Any]:
        outputs = _core.operator(self.kernel.op)["outputs"]
        main = next(name for name in _MAIN_OUTPUTS if name in outputs)
        if isinstance(result, tuple | list):
            raise WrongAnswer(f"it returns a {type(result).__name__}; return {main}, or a dict of outputs")
        results = result if isinstance(result, Mapping) else {main: result}
        for name in results:
            if name not in outputs:
                raise WrongAnswer(f"it returns {name!r}, which is none of {', '.join(outputs)}")
        return {name: value for name, value in results.items() if value is not None}


class TrainingCall(PlainCall):
    """The forward pass on inputs that need gradients, since libraries switch kernels on that."""

    def prepare(self) -> None:
        differentiable = ("x", "logits", "residual", "gamma", "beta", "weight", "bias")
        floats = {name: self.values[name] for name in differentiable if self.values.get(name) is not None}
        if "logits" in floats:
            floats.pop("weight", None)
        self.leaves = {name: value.detach().requires_grad_() for name, value in floats.items()}

    def run(self) -> None:
        self.result = None
        overwrites = texts_of(self.kernel._declared.get("overwrites", ""))
        with self.surroundings(gradients=True):
            # Autograd lets nothing be written into a leaf.
            inputs = {name: leaf.clone() if name in overwrites else leaf for name, leaf in self.leaves.items()}
            positional, keywords = self.signature.arguments(self.values | inputs)
            self.result = self.kernel.function(*positional, **keywords)


class AutogradCall(TrainingCall):
    """The backward pass of a forward function."""

    def prepare(self) -> None:
        import torch

        for name in ("beta", "bias"):  # where no gradient depends on their values, the case has none
            if f"d{name}" in self.values and name not in self.values:
                self.values[name] = torch.zeros_like(self.values[f"d{name}"])
        super().prepare()
        super().run()
        forward = self.named(self.result)
        pairs = [
            (forward.get(name), self.values[f"d{name}"], name)
            for name in ("y", "loss", "residual_out")
            if f"d{name}" in self.values
        ]
        for output, _, name in pairs:
            if not getattr(output, "requires_grad", False):
                raise WrongAnswer(f"autograd does not reach its {name}")
        self.outputs = [output for output, _, _ in pairs]
        self.gradients = [gradient.view_as(output) for output, gradient, _ in pairs]
        accumulates = texts_of(self.kernel._declared.get("accumulates", ""))
        self.starts = {name: self.values[f"d{name}"] for name in self.leaves if f"d{name}" in accumulates}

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
        return {f"d{name}": leaf.grad for name, leaf in self.leaves.items()}


def _fitting(operand: Operand, results: Mapping[str, Any]) -> Any:
    name, value = operand.name, results[operand.name]
    if not hasattr(value, "shape") or not hasattr(value, "dtype"):
        raise WrongAnswer(f"its {name} is a {type(value).__name__}, not a tensor")
    # A value for each row may come as a column, and a scalar as a vector of one.
    shapes = [
        tuple(size for size in shape if size != 1 or len(operand.shape) == 2) for shape in (value.shape, operand.shape)
    ]
    if shapes[0] != shapes[1]:
        raise WrongAnswer(f"its {name} has the shape {tuple(value.shape)}, but {operand.shape} is due")
    actual = type_name(value.dtype)
    if actual == operand.type:
        return value
    message = f"its {name} has the type {actual}, but {operand.type} is due"
    if actual != "f64":
        message += f'; if that is meant, declare: types="{name}={actual}"'
    if actual != "f64" and "scale" in results:
        scale = results["scale"]
        scaling = "mx" if type_name(scale.dtype) == "e8m0" else "per_row" if scale.ndim else "current"
        message += f', options="scaling={scaling}"'
    raise WrongAnswer(message)
