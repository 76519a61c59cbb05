"""Kernels with the habits of well-known ones, each followed by the declaration that makes it green.

normcheck run --impl python:examples/habits.py:fused_add
"""

from typing import Any

import torch
from torch import Tensor

import normcheck


def normalized(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    rstd = torch.rsqrt(x.float().square().mean(-1, keepdim=True) + eps)
    return x.float() * rstd, rstd


def add_in_place(x: Tensor, residual: Tensor, gamma: Tensor, eps: float) -> dict[str, Tensor]:
    """Like vLLM's fused_add_rms_norm: the sum replaces the residual, and its norm replaces x."""
    residual += x
    x.copy_(normalized(residual, eps)[0].to(x.dtype) * gamma)
    return {"y": x, "residual_out": residual}


fused_add = normcheck.kernel(add_in_place, op="rms_norm", overwrites=["x", "residual"])


def to_fp8(x: Tensor, gamma: Tensor, eps: float) -> dict[str, Tensor]:
    """Like vLLM's dynamic quantization: e4m3 codes, and a scale for each row."""
    y = normalized(x, eps)[0] * gamma.float()
    scale = (y.abs().nan_to_num(0).amax(-1, keepdim=True) / 448).clamp(min=1 / (512 * 448))
    return {"y": (y / scale).clamp(-448, 448).to(torch.float8_e4m3fn), "scale": scale}


per_row_fp8 = normcheck.kernel(to_fp8, op="rms_norm", types={"y": "e4m3"}, options={"scaling": "per_row"})


class ReusesDy(torch.autograd.Function):
    """Like Liger's RMSNorm: to save memory, dx is written over dy."""

    @staticmethod
    def forward(context: Any, x: Tensor, gamma: Tensor, eps: float) -> Tensor:
        xhat, rstd = normalized(x, eps)
        context.save_for_backward(xhat, rstd, gamma)
        return (xhat * gamma.float()).to(x.dtype)

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor, Tensor, None]:
        xhat, rstd, gamma = context.saved_tensors
        dgamma = (dy.float() * xhat).sum(0)
        g = dy.float() * gamma.float()
        dy.copy_(rstd * (g - xhat * (g * xhat).mean(-1, keepdim=True)))
        return dy, dgamma.to(gamma.dtype), None


def reuse_dy(x: Tensor, gamma: Tensor, eps: float) -> Any:
    return ReusesDy.apply(x, gamma, eps)


liger = normcheck.kernel(reuse_dy, op="rms_norm", backward=True, overwrites="dy")


def refuse_wide_rows(x: Tensor, gamma: Tensor, beta: Tensor, eps: float) -> Tensor:
    """Like flash-attention's norms, which hold a row in one block."""
    if x.shape[1] % 8 != 0 or x.shape[1] > 8192:
        raise RuntimeError(f"no kernel for rows of {x.shape[1]}")
    return torch.layer_norm(x, x.shape[1:], gamma, beta, eps)


flash = normcheck.kernel(refuse_wide_rows, op="layer_norm", where="cols%8==0,cols<=8192")


def one_plus_gamma(x: Tensor, gamma: Tensor, eps: float) -> Tensor:
    """Like Gemma's RMSNorm, whose weight starts at zero."""
    return (normalized(x, eps)[0] * (1 + gamma.float())).to(x.dtype)


gemma = normcheck.kernel(one_plus_gamma, op="rms_norm", contract="gemma", options={"zero_centered": True})
