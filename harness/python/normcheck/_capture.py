import json
import os
import re
import warnings
from functools import partial
from pathlib import Path
from typing import Any

from normcheck import _core
from normcheck._arrays import describe
from normcheck._check import judge
from normcheck._core import InputError
from normcheck._module import roles_of

_EPS_NAMES = ("eps", "variance_epsilon", "epsilon")
# A class's name does not tell: T5's "LayerNorm" takes no mean, and Gemma's RMSNorm adds 1 to its weight.
_READINGS = [(op, zero_centered) for zero_centered in (False, True) for op in ("layer_norm", "rms_norm")]


def capture(model: Any, folder: str | os.PathLike[str], /, *arguments: Any, **keywords: Any) -> Path:
    """Runs model(*arguments, **keywords) once, and saves the input and weights of each norm layer in `folder`.

    Returns the path of a suite with those inputs, for both passes and in each dtype.
    """
    import torch

    folder = Path(folder)
    calls: list[tuple[str, Any, Any]] = []

    def note(name: str, layer: Any, positional: tuple[Any, ...], named: dict[str, Any]) -> None:
        calls.append((name, layer, next(iter((*positional, *named.values()))).detach().clone()))

    layers = [(name or "model", layer) for name, layer in model.named_modules() if _is_norm(layer)]
    hooks = [layer.register_forward_pre_hook(partial(note, name), with_kwargs=True) for name, layer in layers]
    try:
        with torch.no_grad():
            model(*arguments, **keywords)
    finally:
        for hook in hooks:
            hook.remove()

    files: dict[str, list[str]] = {}
    for number, (name, layer, x) in enumerate(calls, 1):
        try:
            op, tensors, options = _recognize(layer, x)
        except InputError as error:
            warnings.warn(f"{name} is left out: {error}", stacklevel=2)
            continue
        file = f"{number:03}-{re.sub(r'[^A-Za-z0-9_.]', '_', name)[-100:]}.safetensors"
        saved = [describe(*entry) for entry in tensors.items()]
        metadata = {"op": op, "layer": name} | {key: str(value).lower() for key, value in options.items()}
        _core.call("save_files", folder=str(folder), files={})
        _core.call("save_tensors", path=str(folder / file), tensors=[entry for entry, _ in saved], metadata=metadata)
        files.setdefault(op, []).append(file)
    if not files:
        raise InputError(f"the forward pass of {type(model).__name__} ran no LayerNorm or RMSNorm layer")

    suite = (
        f"version = 1\ndescription = {json.dumps(f'The norm layers of {type(model).__name__}', ensure_ascii=False)}\n"
    )
    for op, names in files.items():
        suite += f'\n[[saved]]\nops = ["{op}", "{op}_backward"]\ndtypes = ["f32", "bf16", "f16"]\n'
        suite += f"files = {json.dumps(names, indent=2)}\n"
    _core.call("save_files", folder=str(folder), files={"suite.toml": suite})
    return folder / "suite.toml"


def _is_norm(layer: Any) -> bool:
    named_so = any(re.search("(layer|rms)_?norm", kind.__name__, re.IGNORECASE) for kind in type(layer).__mro__)
    return named_so and not any(_is_norm(child) for child in layer.children())


def _recognize(layer: Any, x: Any) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The reading that comes nearest to what the layer computes."""
    import torch

    weights = {role: layer.get_parameter(name) for role, name in roles_of(layer).items()}
    eps = next((getattr(layer, name) for name in _EPS_NAMES if hasattr(layer, name)), 1e-5)
    dims = max([len(getattr(layer, "normalized_shape", ())), *(weight.dim() for weight in weights.values()), 1])
    options = {"eps": torch.finfo(torch.float32).eps if eps is None else eps, "dims": dims}
    # Rows with a mean, which real ones may lack, set the two norms apart.
    probe = (1 + torch.linspace(-2, 2, x.numel(), device=x.device).mul(1e3).sin()).view(x.shape).to(x.dtype)
    with torch.no_grad():
        y = layer(probe)
    for op, zero_centered in _READINGS:
        reading = options | ({"zero_centered": True} if zero_centered else {})
        if judge(op, x=probe, y=y, contract="xhat_rounded,product_rounded", **weights, **reading).ok:
            return op, {"x": x, **weights}, reading
    raise InputError(f"it computes neither LayerNorm nor RMSNorm with eps {options['eps']}")
