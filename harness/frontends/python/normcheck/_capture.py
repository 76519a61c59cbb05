"""The inputs that a model's norm layers really get, as a suite."""

import itertools
import json
import os
import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from normcheck import _core
from normcheck._arrays import describe, is_torch
from normcheck._check import judge
from normcheck._core import InputError
from normcheck._kernel import text_of
from normcheck._module import roles_of
from normcheck._operator import operator


def capture(model: Any, folder: str | os.PathLike[str], /, *arguments: Any, **keywords: Any) -> Path:
    """Runs model(*arguments, **keywords) once, and saves the input and weights of each norm layer in `folder`.

    Returns the path of a suite with those inputs, for both passes and in each dtype.
    """
    folder = Path(folder)
    files: dict[str, list[str]] = {}
    for number, (name, layer, x, again) in enumerate(_norm_calls(model, arguments, keywords), 1):
        try:
            op, weights, options = _recognize(layer, x, again)
        except InputError as error:
            warnings.warn(f"{name} is left out: {error}", stacklevel=2)
            continue
        file = f"{number:03}-{re.sub(r'[^A-Za-z0-9_.]', '_', name)[-100:]}.safetensors"
        saved = [describe(*entry) for entry in {operator(op).main_input: x, **weights}.items()]
        metadata = {"op": op, "layer": name} | {key: text_of(value) for key, value in options.items()}
        folder.mkdir(parents=True, exist_ok=True)
        _core.call("save_tensors", path=str(folder / file), tensors=[entry for entry, _ in saved], metadata=metadata)
        files.setdefault(op, []).append(file)
    if not files:
        raise InputError(f"the forward pass of {type(model).__name__} ran no LayerNorm or RMSNorm layer")

    suite = f'version = 1\ndescription = "The norm layers of {type(model).__name__}"\n'
    for op, names in files.items():
        suite += f'\n[[saved]]\nops = ["{op}", "{operator(op).backward}"]\ndtypes = ["f32", "bf16", "f16"]\n'
        suite += f"files = {json.dumps(names, indent=2)}\n"
    (folder / "suite.toml").write_text(suite, "utf-8")
    return folder / "suite.toml"


def _norm_calls(model: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[tuple[Any, ...]]:
    """Of each: the layer's name, the layer, its input, and the same call as a function of that input."""
    import torch

    calls = []

    def note(name: str, layer: Any, positional: tuple[Any, ...], named: dict[str, Any]) -> None:
        x = next(iter((*positional, *named.values())), None)

        def again(other: Any) -> Any:
            return (
                layer(other, *positional[1:], **named) if positional else layer(**{**named, next(iter(named)): other})
            )

        if is_torch(x):
            calls.append((name, layer, torch.clone(x), again))  # the model may overwrite it

    layers = [(name or "model", layer) for name, layer in model.named_modules() if _is_norm(layer)]
    hooks = [layer.register_forward_pre_hook(partial(note, name), with_kwargs=True) for name, layer in layers]
    try:
        with torch.no_grad():
            model(*arguments, **keywords)
    finally:
        for hook in hooks:
            hook.remove()
    return calls


def _is_norm(layer: Any) -> bool:
    named_so = any(re.search("(layer|rms)_?norm", kind.__name__, re.IGNORECASE) for kind in type(layer).__mro__)
    return named_so and not any(_is_norm(child) for child in layer.children())


def _recognize(layer: Any, x: Any, again: Callable[[Any], Any]) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The operator, weights and options under which the layer passes."""
    import torch

    layers = [operator("layer_norm"), operator("rms_norm")]
    weights = {role: layer.get_parameter(name) for role, name in roles_of(layer, layers[0]).items()}
    names = ("eps", *layers[0].options["eps"].aliases)
    eps = next((getattr(layer, name) for name in names if hasattr(layer, name)), 1e-5)
    eps = torch.finfo(torch.float32).eps if eps is None else float(eps)
    shape = getattr(layer, "normalized_shape", 1)
    dims = max([1 if isinstance(shape, int) else len(shape), *(weight.dim() for weight in weights.values())])
    # Rows with a mean, which real ones may lack, set the two norms apart.
    probe = (1 + torch.randn(x.shape, generator=torch.Generator().manual_seed(0), device="cpu")).to(x)
    with torch.no_grad():
        y = again(probe.clone())
    if not is_torch(y) or y.shape != x.shape:
        raise InputError("its result is not one tensor with the shape of its input")
    # Two rows will do, and a reading that fails is slow on many.
    probe, y = (one.reshape(-1, *x.shape[-dims:])[:2] for one in (probe, y))
    # A class's name does not tell: T5's "LayerNorm" takes no mean, and Gemma's RMSNorm adds 1 to its weight.
    for zero_centered, op in itertools.product((False, True), layers):
        options: dict[str, Any] = {"eps": eps, "dims": dims} | ({"zero_centered": True} if zero_centered else {})
        tensors = {op.main_input: probe, op.main_output: y, **weights}
        if judge(op.name, contract="xhat_rounded,product_rounded", **tensors, **options).ok:
            return op.name, weights, options
    raise InputError(f"it computes neither LayerNorm nor RMSNorm with eps {eps}")
