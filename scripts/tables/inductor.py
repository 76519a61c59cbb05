"""torch.compile as a peer, for `--impl python:scripts/tables/inductor.py:kernels`.

It compiles the eager code of the back end `torch` for each shape, which takes seconds. So it is no back end of every
sweep, and it has only what eager PyTorch runs as several kernels.
"""

import functools
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch._inductor import cpu_vec_isa

import normcheck

EAGER = runpy.run_path(str(Path(__file__).parents[2] / "impls/torch/kernels.py"))

# Where its trial compilation fails, Inductor silently writes scalar code.
if not cpu_vec_isa.pick_vec_isa():
    raise RuntimeError("Inductor has found no vector instructions, so it would be no fair peer")


def is_worth_compiling(op: str, x: torch.Tensor) -> bool:
    """Below this size the call of a compiled function takes longer than eager code. RMSNorm has too many widths."""
    return x.numel() >= 1 << 15 and (op != "rms_norm" or x.shape[-1] in (768, 4096))


def compiled(name: str, op: str = "", variant: str = "", **fields: Any) -> normcheck.Kernel:
    function: Callable[..., Any] = EAGER[name]
    fused = torch.compile(function, dynamic=False, fullgraph=True)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if not is_worth_compiling(name, next(iter((*arguments, *keywords.values())))):
            raise NotImplementedError("not worth compiling")
        return fused(*arguments, **keywords)

    return EAGER["entry"](call, op or name, name=f"inductor{variant}", **fields)


TRAINED = ("cross_entropy", "softmax", "group_norm", "l2_norm", "gated_rms_norm", "modulated_norm", "qk_norm_rope")
kernels = [
    *(compiled(name, backward=True) for name in TRAINED),
    *(compiled(name, backward=True, options=EAGER["PLAIN_Y"]) for name in ("rms_norm", "glu")),
    *(compiled(f"{op}_to_fp8", op, "/fp8", where=EAGER["FP8_Y"]) for op in ("layer_norm", "rms_norm")),
]
