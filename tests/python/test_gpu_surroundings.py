"""A formula is traced on the host, under a default device and an autocast that are a GPU's."""

import copy

import pytest

import normcheck

torch = pytest.importorskip("torch")
F = torch.nn.functional

from pretended_gpu import OnGpu, needs_cuda_build, pretending  # noqa: E402 - it needs PyTorch

pytestmark = pytest.mark.usefixtures("seeded_torch")


@pytest.fixture(params=["meta", "cuda"])
def default_device(request):
    """Whatever is made there has no values, or cannot be made."""
    yield lambda: torch.set_default_device(request.param)
    torch.set_default_device(None)


def causal(q, k):
    is_past = torch.arange(len(q))[:, None] >= torch.arange(len(k))
    return (q @ k.T * torch.tensor(0.5)).masked_fill(~is_past, -torch.inf).softmax(-1)


def first_rows(x, count):
    return x[: count.item()].sum(0) + torch.ones(x.shape[1])


def test_match_traces_whatever_the_default_device_is(default_device):
    q, k, count = torch.randn(9, 16), torch.randn(9, 16), torch.tensor(4)
    heads = q[None, None]
    calls = [(causal, q, k), (first_rows, q, count)]
    calls.append((lambda q: F.scaled_dot_product_attention(q, q, q, is_causal=True), heads))
    results = [function(*arguments) for function, *arguments in calls]
    default_device()
    before = torch.overrides._get_current_function_mode_stack()
    for got, call in zip(results, calls, strict=True):
        assert normcheck.match(got, *call).ok
        assert "does not match" in str(normcheck.match(got * 1.001, *call))
    assert torch.overrides._get_current_function_mode_stack() == before


@pytest.mark.parametrize("gain", [1, 1.001])
def test_so_does_a_sweep_that_records_each_case(default_device, gain):
    default_device()
    op = normcheck.formula(first_rows, x="rows cols", count=": lengths(rows)", dtypes="f32")
    report = normcheck.check(lambda x, count: (x[: int(count)].sum(0) + 1) * gain, op, suite=f"{op.name}/f32/7x33")
    assert report.ok == (gain == 1), report


@pytest.mark.parametrize("has_twin", [False, True])
def test_and_so_does_watch(default_device, has_twin):
    model, x = torch.nn.TransformerEncoderLayer(16, 2, 32, dropout=0), torch.randn(5, 2, 16)
    twin = copy.deepcopy(model) if has_twin else None
    default_device()
    with normcheck.watch(model, reference=twin) as watched:
        model(x).square().sum().backward()
    assert watched.ok, watched
    assert not watched.unjudged, watched


@pytest.fixture
def gpu():
    with pretending():
        yield


def layer(x, w):
    return F.layer_norm(F.linear(x, w), w.shape[:1]).softmax(-1)


def as_cudas_autocast_has_it(x, w, dtype):
    """By PyTorch's manual: linear runs in 16 bits, and layer_norm and softmax run in f32."""
    return F.layer_norm((x.to(dtype).float() @ w.to(dtype).float().T).to(dtype).float(), [len(w)]).softmax(-1)


@needs_cuda_build
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_cudas_autocast_says_where_a_formula_rounds(gpu, dtype):
    x, w = torch.randn(8, 64), torch.randn(200, 64)
    got = as_cudas_autocast_has_it(x, w, dtype)
    assert not normcheck.match(OnGpu(got), layer, OnGpu(x), OnGpu(w)).ok
    with torch.autocast("cuda", dtype):
        assert normcheck.match(OnGpu(got), layer, OnGpu(x), OnGpu(w)).ok
        assert not normcheck.match(got, layer, x, w).ok  # it leaves the CPU's tensors alone
        # The softmax has no rounding, which on the CPU it would have.
        h = x.to(dtype)
        assert normcheck.match(OnGpu(h.float().softmax(-1)), lambda h: h.softmax(-1), OnGpu(h)).ok
        assert not normcheck.match(OnGpu(h.softmax(-1).float()), lambda h: h.softmax(-1), OnGpu(h)).ok


@needs_cuda_build
def test_the_cpus_autocast_leaves_a_gpus_tensors_alone(gpu):
    x, w = torch.randn(8, 64), torch.randn(20, 64)
    got = OnGpu(x @ w.T)
    with torch.autocast("cpu"):
        assert normcheck.match(got, F.linear, OnGpu(x), OnGpu(w)).ok
        assert torch.is_autocast_enabled("cpu")


def in_f32_within(x, w):
    with torch.autocast(x.device.type, enabled=False):
        h = x @ w.T
    return h, x @ w.T


def routed(x, w):
    h = F.linear(x, w)
    return h[: int(x.shape[0] * (x.abs().sum() > 0))].exp()


CALLS = {
    "matmul": lambda x, w: x @ w.T,
    "einsum": lambda x, w: torch.einsum("ik,jk->ij", x, w).pow(2).sum(0),
    "conv": lambda x, w: F.conv1d(x[None], w[:, :8, None].contiguous()).cumsum(-1),
    "loss": lambda x, w: F.cross_entropy(x @ w.T, x.abs().sum(-1).gt(1e9).long(), reduction="none"),
    "norms": lambda x, w: F.group_norm(F.normalize(x @ w.T), 2).log_softmax(-1),
    "in_place": lambda x, w: F.linear(x, w).mul_(2).relu_(),
    "in_f32_within": in_f32_within,
    "routed": routed,
}


@needs_cuda_build
@pytest.mark.parametrize("name", CALLS)
def test_a_trace_has_the_casts_that_pytorch_itself_makes(gpu, name):
    x, w = OnGpu(torch.randn(8, 64) / 8), OnGpu(torch.randn(20, 64))
    with torch.autocast("cuda", torch.float16):
        got = CALLS[name](x, w)
        report = normcheck.match(got, CALLS[name], x, w)
        assert report.ok, report
        assert not normcheck.match(got, CALLS[name], x, w + OnGpu(torch.randn(20, 64) / 10)).ok


@needs_cuda_build
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_attention_under_autocast_casts_its_arguments_and_keeps_its_scores(gpu, device):
    q = torch.randn(1, 2, 32, 16)
    h = q.half().float()
    scores, place = h @ h.mT / 4, OnGpu if device == "cuda" else torch.clone
    got = (scores.softmax(-1).half().float() @ h).half()
    with torch.autocast(device, torch.float16):
        assert normcheck.match(place(got), F.scaled_dot_product_attention, *[place(q)] * 3).ok
        assert not normcheck.match(place(got * 1.01), F.scaled_dot_product_attention, *[place(q)] * 3).ok


@needs_cuda_build
def test_a_formula_for_a_sweep_may_turn_it_on_itself(gpu):
    op = normcheck.formula(torch.autocast("cuda", torch.bfloat16)(layer), x="m k", w="n k", dtypes="f32")
    assert "recorded" not in op.text
    kernel = lambda x, w: as_cudas_autocast_has_it(x, w, torch.bfloat16)  # noqa: E731
    assert normcheck.check(kernel, op, suite=f"{op.name}/f32/5x48x33").ok
