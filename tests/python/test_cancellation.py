"""Outputs whose terms cancel, as those of a bias before a norm do: 0 is their answer, and no other output's."""

import copy

import pytest

import normcheck

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.usefixtures("seeded_torch")


class Attention(nn.Module):
    """A softmax does not see the bias of the keys."""

    def __init__(self):
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(32, 32) for _ in range(3))

    def forward(self, x):
        return (self.q(x) @ self.k(x).mT / 6).softmax(-1) @ self.v(x)


MODELS = {
    "batch norm": (lambda: nn.Sequential(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU()), (4, 3, 32, 32)),
    "group norm": (lambda: nn.Sequential(nn.Conv2d(3, 8, 3), nn.GroupNorm(8, 8)), (2, 3, 16, 16)),
    "linear": (lambda: nn.Sequential(nn.Linear(32, 64), nn.BatchNorm1d(64)), (128, 32)),
    "keys": (Attention, (2, 40, 32)),
    "mean of a norm": (lambda: nn.Sequential(nn.BatchNorm1d(32), nn.BatchNorm1d(32)), (128, 32)),
    "pool of a norm": (
        lambda: nn.Sequential(nn.Conv2d(3, 32, 3), nn.InstanceNorm2d(32), nn.AdaptiveAvgPool2d(1)),
        (2, 3, 16, 16),
    ),
}


@pytest.mark.parametrize("has_twin", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_watch_gives_each_call_of_such_a_model_a_verdict(name, has_twin):
    make, shape = MODELS[name]
    model = make()
    with normcheck.watch(model, reference=copy.deepcopy(model) if has_twin else None) as watched:
        y = model(torch.randn(shape))
        y.backward(torch.randn_like(y))
    assert {call.verdict for call in watched.calls} == {"pass"}, watched
    assert not any("bits of its twin" in row["note"] for call in watched.calls for row in call.rows)


@pytest.mark.parametrize("norm", [nn.GroupNorm(8, 8), nn.BatchNorm2d(8), nn.InstanceNorm2d(8, affine=True)], ids=str)
def test_so_it_does_where_the_sum_of_a_norm_is_the_loss(norm):
    with normcheck.watch() as watched:
        norm(torch.randn(2, 8, 14, 14, requires_grad=True)).sum().backward()
    assert {call.verdict for call in watched.calls} == {"pass"}, watched


def verdict_in_watch(kernel, formula, *inputs):
    class Layer(nn.Module):
        def forward(self, *given):
            return kernel(*given)

    layer = Layer()
    with normcheck.watch(layer, formulas={Layer: formula}) as watched:
        layer(*inputs)
    (call,) = watched.calls
    return call.verdict


def column_sums(x):
    return x.sum(0)


def centred(rows, cols):
    x = torch.randn(rows, cols)
    return x - x.mean(0)


@pytest.mark.parametrize(
    ("kernel", "verdict"),
    [
        (lambda x: x.flip(0).cumsum(0)[-1], "pass"),
        (lambda x: x[:-1].sum(0), "fail"),
        (lambda x: x.bfloat16().float().sum(0), "fail"),
        (lambda x: x.sum(0) + 0.01, "fail"),
        (lambda x: x.sum(0) * torch.nan, "fail"),
    ],
)
def test_a_wrong_sum_of_terms_that_cancel_still_fails(kernel, verdict):
    assert verdict_in_watch(kernel, column_sums, centred(1000, 48)) == verdict


def test_match_still_asks_for_better_inputs():
    x = centred(1000, 48)
    assert normcheck.match(x.sum(0), column_sums, x).rows[0]["cause"] == "zeros or NaN would pass"


def normed(x):
    return nn.functional.layer_norm(x, x.shape[-1:])


def lost_in_a_few_rows(x):
    return torch.cat([torch.zeros(4000, 64), x[:32] + 1e10 - 1e10]) * x.square().sum()


def badly_conditioned(a):
    """Each unknown doubles the errors of those before it, and all of them are about 1."""
    return torch.linalg.solve_triangular(a[:, :-1], a[:, -1:], upper=False, unitriangular=True)[-8:]


def steep_system():
    a = -torch.ones(32, 32).tril(-1) + torch.eye(32)
    return torch.cat([a, a.sum(1, keepdim=True)], 1)


def lost_beside_sums_that_cancel(x):
    return torch.cat([x.sum(0), x[0, :8] + 1e10 - 1e10])


@pytest.mark.parametrize(
    ("formula", "make"),
    [
        (normed, lambda: 1e7 + torch.randn(32, 64)),
        (lambda x: x + 1e10 - 1e10, lambda: torch.randn(32, 64)),
        (lambda x: (x.sum(0) * 1e8).sin(), lambda: torch.randn(32, 64)),
        (badly_conditioned, steep_system),
        (lost_in_a_few_rows, lambda: torch.randn(32, 64)),
        (lost_beside_sums_that_cancel, lambda: centred(1000, 64)),
    ],
)
def test_zeros_earn_no_pass_where_the_answer_is_lost_in_another_way(formula, make):
    """Not quite zeros, which may be the very bits that PyTorch gives."""
    assert verdict_in_watch(lambda x: formula(x.double()).sign().float() * 1e-30, formula, make()) == "undecided"


def shifted_softmax(x, bias):
    return (x + bias).softmax(0)


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_a_sweep_judges_a_gradient_that_is_0_for_all_inputs(dtype):
    def leaking(x, bias):
        return shifted_softmax(x, bias.detach()) + (bias - bias.detach()) * 0.1

    op = normcheck.formula(shifted_softmax, x="rows cols", bias="cols")
    sound, faulty = (
        normcheck.check(kernel, op=op, dtypes=[dtype], suite="jit", backward=True)
        for kernel in (lambda x, bias: shifted_softmax(x.float(), bias.float()).to(x.dtype), leaking)
    )
    assert sound.ok, sound
    assert "dbias" in {row["output"] for row in faulty.rows if row["verdict"] == "fail"}
