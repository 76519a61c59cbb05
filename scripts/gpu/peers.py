"""PyTorch's norms on the GPU, for --impl python:peers.py:pytorch."""

import torch
from torch import Tensor

import normcheck

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"  # for a rehearsal


def layer_norm(x: Tensor, gamma: Tensor, beta: Tensor, eps: float) -> Tensor:
    return torch.layer_norm(x, x.shape[1:], gamma, beta, eps)


def rms_norm(x: Tensor, gamma: Tensor, eps: float) -> Tensor:
    return torch.rms_norm(x, x.shape[1:], gamma, eps)


pytorch = [
    normcheck.kernel(
        function, function.__name__, name=f"torch-{DEVICE}", version=torch.__version__, device=DEVICE, backward=True
    )
    for function in (layer_norm, rms_norm)
]
