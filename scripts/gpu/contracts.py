"""cuBLAS, cuDNN, PyTorch and Triton as they come, under the contracts for their habits, and under a GPU's surroundings.

Each result must pass under its contract, and fail with a gain. What the default contract says of it is only logged,
since a library need not have its habit at every size.
"""

import importlib.util
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from outcome import told
from torch import Tensor

import normcheck

# At once, since its interpreter must be chosen before PyTorch imports it.
if HAS_TRITON := importlib.util.find_spec("triton") is not None:
    import in_triton

IS_REHEARSAL = not torch.cuda.is_available()
DEVICE = "cpu" if IS_REHEARSAL else "cuda"


class Trial(NamedTuple):
    title: str
    got: Tensor
    formula: Callable[..., Tensor]
    arguments: tuple[Tensor, ...]
    contract: str


def normal(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, device=DEVICE).to(dtype)


def convolution(x: Tensor, weight: Tensor) -> Tensor:
    return F.conv2d(x, weight, padding=1)


def gelu(x: Tensor) -> Tensor:
    return F.gelu(x, approximate="tanh")


def softcap(x: Tensor) -> Tensor:
    return 30 * (x / 3).tanh()


def of_cublas() -> Iterator[Trial]:
    """It splits where there are few results with many terms."""
    shapes = [(64, 512, 64)] if IS_REHEARSAL else [(64, 136, 64), (8, 4096, 1024), (64, 16384, 64), (512, 4096, 512)]
    for dtype in (torch.bfloat16, torch.float16):
        for rows, depth, cols in shapes:
            a, b = normal(rows, depth, dtype=dtype), normal(cols, depth, dtype=dtype)
            yield Trial(f"cuBLAS, {dtype}, {rows}x{depth}x{cols}", F.linear(a, b), F.linear, (a, b), "split_k=32")


def of_pytorch() -> Iterator[Trial]:
    def added(x: Tensor, index: Tensor, source: Tensor) -> Tensor:
        return x.index_add(0, index, source)

    for dtype in (torch.bfloat16, torch.float16):
        given = normal(64, 256, dtype=dtype), torch.arange(2048, device=DEVICE) % 64, normal(2048, 256, dtype=dtype)
        yield Trial(f"index_add, {dtype}", added(*given), added, given, "atomics=32")


def of_cudnn() -> Iterator[Trial]:
    """Its benchmark tries Winograd's way too."""
    for channels in (16,) if IS_REHEARSAL else (16, 128):
        given = normal(4, channels, 28, 28), normal(32, channels, 3, 3)
        yield Trial(f"cuDNN, {channels} channels", convolution(*given), convolution, given, "tf32")
        with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
            got = convolution(*given)
        yield Trial(f"cuDNN with no TF32, {channels} channels", got, convolution, given, "winograd=4")


def of_triton() -> Iterator[Trial]:
    a, b = (normal(64, 1024, dtype=torch.float16) for _ in range(2))
    yield Trial("Triton's atomic split-K", in_triton.by_atomics(a, b, 8), F.linear, (a, b), "atomics=8")
    x = 2 * normal(32, 1024)
    got = 0.5 * x * (1 + in_triton.coarse_tanh((2 / torch.pi) ** 0.5 * (x + 0.044715 * x**3)))
    yield Trial("GELU by tanh.approx", got, gelu, (x,), "tanh_ulps=4096")
    yield Trial("a cap by tanh.approx", 30 * in_triton.coarse_tanh(x / 3), softcap, (x,), "tanh_ulps=4096")


def holds(trial: Trial) -> bool:
    title, got, formula, arguments, contract = trial
    plain = normcheck.match(got, formula, *arguments)
    print(f"      {title}, under the default contract: {plain}".replace("\n", "\n      "))
    report = normcheck.match(got, formula, *arguments, contract=contract)
    gained = normcheck.match((got.float() * 1.005).to(got.dtype), formula, *arguments, contract=contract)
    is_admitted = told(f"{title}, under {contract}: score {report.rows[0]['score']:.3f}", report.ok, report)
    return told(f"{title} fails with a gain of 0.5%", gained.rows[0]["verdict"] == "fail", gained) and is_admitted


def surroundings() -> Iterator[bool]:
    def layer(x: Tensor, weight: Tensor) -> Tensor:
        return (F.layer_norm(F.linear(x, weight), [len(weight)]) + torch.arange(len(weight)) / 64).softmax(-1)

    x, weight = normal(16, 128), normal(64, 128)
    with torch.device(DEVICE), torch.autocast(DEVICE, torch.bfloat16):
        report = normcheck.match(layer(x, weight), layer, x, weight, contract="split_k=32")
    yield told("a layer under autocast and a default device", report.ok, report)
    if HAS_TRITON:
        op = normcheck.formula(lambda x: 2 * x, x="rows cols", dtypes="f32")
        kernel = normcheck.kernel(in_triton.doubled_but_for_one_config, op, where="rows<=2,cols<=256", device=DEVICE)
        report = normcheck.check(kernel, suite=f"{op.name}/f32/2x200")
        is_named = "only with 1 of its 3 Triton configs: double_row: block=128" in str(report)
        yield told("the faulty config of an autotuned kernel is named", is_named, report)


def main() -> int:
    torch.manual_seed(1)
    makers = [of_cublas, of_pytorch, of_cudnn] + [of_triton] * HAS_TRITON
    outcomes = [holds(trial) for make in makers for trial in make()] + list(surroundings())
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
