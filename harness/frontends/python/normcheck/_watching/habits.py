"""The contracts for what PyTorch's kernels on a GPU do, as its own switches have it."""

import dataclasses
import functools
from collections.abc import Collection, Iterator
from typing import Any

import torch

_NARROW = {torch.bfloat16: "bf16", torch.float16: "fp16"}
_PRODUCTS = ("mm", "addmm", "_addmm_activation", "mv", "addmv", "addbmm")
_BATCHED = ("bmm", "baddbmm")  # for which PyTorch does not read the switch of split-K
_CONVOLUTIONS = ("convolution", "_convolution", "cudnn_convolution", "convolution_backward")
_ADDING = ("index_add", "scatter_add", "scatter_reduce", "index_reduce", "accumulating index_put")
# Their gradients are added up so. Each is the start of some operators' names.
_SPREADING = ("embedding", "gather", "index_select", "index.", "take", "max_pool3d", "adaptive_max_pool")
_RESAMPLING = ("upsample_linear", "upsample_bi", "upsample_tri", "_adaptive_avg_pool", "grid_sampler")
_PADDING = ("reflection_pad", "replication_pad")

Kernel = tuple[str, Any]  # an operator that ran on a GPU, and the type of its result


@dataclasses.dataclass(frozen=True)
class Habit:
    field: str
    count: int | None
    reason: str

    @property
    def contract(self) -> str:
        return self.field if self.count is None else f"{self.field}={self.count}"


def _takes_tf32(kind: str) -> bool:
    """To read an old switch raises once a new one has been set."""
    old = torch.backends.cudnn if kind == "conv" else torch.backends.cuda.matmul
    if not hasattr(torch.backends, "fp32_precision"):
        return bool(old.allow_tf32)
    return bool((old.conv if kind == "conv" else old).fp32_precision == "tf32")


def _of_product(name: str, dtype: Any) -> Iterator[Habit]:
    """cuBLAS documents no limit on the parts. Its tuners try up to 32."""
    matmul, switches = torch.backends.cuda.matmul, "torch.backends.cuda.matmul"
    if dtype == torch.float32 and _takes_tf32("matmul"):
        yield Habit("tf32", None, f"{switches}.allow_tf32 is on")
    elif dtype == torch.float16 and getattr(matmul, "allow_fp16_accumulation", False):
        yield Habit("split_k", 1024, f"{switches}.allow_fp16_accumulation is on")
    elif dtype in _NARROW and getattr(matmul, switch := f"allow_{_NARROW[dtype]}_reduced_precision_reduction"):
        yield Habit("split_k", 32, f"{switches}.{switch} is on")
    elif dtype in _NARROW and name in _BATCHED:
        yield Habit("split_k", 32, "cuBLAS may split a batched product in 16 bits, whatever PyTorch's switch says")


@functools.cache
def _adds_in_its_type(name: str, is_backward: bool) -> bool:
    is_gradient = is_backward or name.endswith("_backward")
    return name in _ADDING or (is_gradient and f"{name}.".startswith(_SPREADING + _RESAMPLING + _PADDING))


def habits_of(kernels: Collection[Kernel], is_backward: bool) -> list[Habit]:
    """With `is_backward`, of the gradients of those kernels."""
    habits: list[Habit] = []
    for name, dtype in kernels:
        if name in _PRODUCTS + _BATCHED:
            habits += _of_product(name, dtype)
        elif name in _CONVOLUTIONS and dtype == torch.float32 and torch.backends.cudnn.enabled and _takes_tf32("conv"):
            habits.append(Habit("tf32", None, "torch.backends.cudnn.allow_tf32 is on"))
        elif dtype in _NARROW and _adds_in_its_type(name, is_backward):
            habits.append(Habit("atomics", 65536, "PyTorch's kernels add up in 16 bits where they scatter"))
    # A later field wins, and more parts admit fewer.
    return sorted(set(habits), key=lambda habit: (habit.field, habit.count or 0, habit.reason))


def contract_for(habits: Collection[Habit], declared: str) -> str:
    """What the user has declared comes last, and so wins. Products do not take after PyTorch's atomic additions."""
    fields = dict.fromkeys(habit.contract for habit in habits)
    unsplit = ["split_k=1"] * any(habit.field == "atomics" for habit in habits)
    return ",".join(filter(None, [*unsplit, *fields, declared]))
