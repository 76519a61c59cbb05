"""watch reads PyTorch's switches for a GPU, which is pretended here, with its libraries' habits."""

import contextlib
import copy

import pytest

import normcheck

torch = pytest.importorskip("torch")

import gpu_habits  # noqa: E402 - it needs PyTorch
from pretended_gpu import OnGpu, kernels, needs_cuda_build, pretending  # noqa: E402

pytestmark = [needs_cuda_build, pytest.mark.usefixtures("seeded_torch")]
aten, matmul, BF16 = torch.ops.aten, torch.backends.cuda.matmul, torch.bfloat16


@pytest.fixture(autouse=True)
def gpu():
    with pretending():
        yield


@pytest.fixture
def turn():
    """Sets a switch for one test. They are no plain attributes, which monkeypatch could put back."""
    with contextlib.ExitStack() as stack:

        def set_to(owner, name, value):
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

        yield set_to


class Layer(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def watched(function, *arguments, has_twin=False, place=OnGpu, **how):
    model, arguments = Layer(function), list(map(place, arguments))
    with normcheck.watch(model, copy.deepcopy(model) if has_twin else None, **how) as result:
        model(*arguments)
    return result


@pytest.mark.parametrize("has_twin", [False, True])
def test_split_k_is_admitted_while_its_switch_is_on(turn, has_twin):
    a, b = torch.randn(64, 1024).to(BF16), torch.randn(1024, 96).to(BF16)
    kernels[aten.mm.default] = lambda a, b: gpu_habits.split_k(a, b, 6, "in_place").to(a.dtype)
    result = watched(torch.mm, a, b, has_twin=has_twin)
    assert result.ok, result
    switch = "allow_bf16_reduced_precision_reduction"
    assert result.warnings == [f"1 call was judged under split_k=32, since torch.backends.cuda.matmul.{switch} is on"]
    assert result.calls[0].rows[0]["contract"] == "split_k=32"
    assert not watched(torch.mm, a, b, has_twin=has_twin, contract="split_k=1").ok
    turn(matmul, switch, False)
    assert "split-K" in watched(torch.mm, a, b, has_twin=has_twin).first.likely_cause


def test_a_gain_still_fails_and_so_does_the_saved_call(command):
    a, b = torch.randn(64, 1024).to(BF16), torch.randn(1024, 96).to(BF16)
    kernels[aten.mm.default] = lambda a, b: (gpu_habits.split_k(a, b, 6) * 1.005).to(a.dtype)
    first = watched(torch.mm, a, b).first
    assert "too large by 0.5" in str(first)
    first.save(command.folder / "repro")
    assert "off on average" in command("judge", "repro", status=1)


def test_tf32_is_admitted_for_convolutions_and_not_for_products(turn):
    x, weight = torch.randn(2, 16, 12, 12), torch.randn(8, 16, 3, 3)
    for op in (aten.convolution.default, aten.mm.default):
        kernels[op] = lambda a, b, *more, op=op: op(gpu_habits.cut(a.contiguous(), 11), gpu_habits.cut(b, 11), *more)
    convolve = lambda x, weight: aten.convolution(x, weight, None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1)  # noqa: E731
    result = watched(convolve, x, weight)
    assert result.ok
    assert "under tf32, since torch.backends.cudnn.allow_tf32 is on" in str(result)
    assert not watched(torch.mm, x[0, 0], x[1, 1]).ok
    turn(matmul, "fp32_precision", "tf32")
    assert watched(torch.mm, x[0, 0], x[1, 1]).ok
    turn(torch.backends.cudnn.conv, "fp32_precision", "ieee")
    assert "cudnn.allow_tf32 = False" in watched(convolve, x, weight).first.likely_cause


def test_atomic_additions_are_admitted_where_pytorch_makes_them():
    x, index, source = torch.zeros(16, 64).to(BF16), torch.randint(16, [512]), torch.randn(512, 64).to(BF16)
    kernels[aten.index_add.default] = lambda x, _, index, source: gpu_habits.atomic_index_add(x, index, source)
    result = watched(lambda x, index, source: x.index_add(0, index, source).sum(0), x, index, source)
    assert result.ok, result
    assert ["atomics" in call.rows[0]["contract"] for call in result.calls] == [True, False]


def test_nothing_is_admitted_on_the_cpu():
    result = watched(torch.mm, *torch.randn(2, 32, 32).to(BF16), place=torch.clone)
    assert (result.ok, result.warnings, result.calls[0].rows[0]["contract"]) == (True, [], "default")


@pytest.mark.parametrize("has_twin", [False, True])
def test_a_layer_passes_under_cudas_autocast(has_twin):
    def layer(x, weight):
        return torch.nn.functional.layer_norm(x @ weight, [16]).matmul(weight.T).softmax(-1)

    with torch.autocast("cuda", torch.float16):
        result = watched(layer, torch.randn(8, 32), torch.randn(32, 16) / 4, has_twin=has_twin)
    assert result.ok, result
    assert not result.unjudged, result
