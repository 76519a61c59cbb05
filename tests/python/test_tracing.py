"""A trace means what PyTorch means, at every size."""

import inspect
import math

import pytest
from tracer_testing import FEW, verdicts

import normcheck

torch = pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = pytest.mark.usefixtures("seeded_torch")


def sizes_in(report):
    return {tuple(map(int, row["case"].split("/")[2].split("x"))) for row in report.rows}


@pytest.mark.parametrize("mode", ["circular", "reflect", "replicate"])
def test_a_padding_is_not_taken_for_zeros(mode):
    def padded(x):
        return F.pad(x, (0, 1), mode)

    x = torch.randn(3, 5)
    assert normcheck.match(padded(x), padded, x).ok
    assert verdicts(normcheck.match(F.pad(x, (0, 1)), padded, x)) == {"fail"}
    op = normcheck.formula(padded, x="rows cols")
    assert normcheck.check(padded, op, **FEW).ok
    assert "fail" in verdicts(normcheck.check(lambda x: F.pad(x, (0, 1)), op, **FEW))


def test_what_the_code_leaves_unwritten_may_be_anything():
    def first_half(x):
        out = torch.empty_like(x)
        out[:2] = 2 * x[:2]
        return out

    x = torch.randn(4, 6)
    assert normcheck.match(torch.cat([2 * x[:2], x[2:] + 7]), first_half, x).ok
    assert verdicts(normcheck.match(3 * x, first_half, x)) == {"fail"}
    assert not normcheck.match(torch.zeros_like(x), torch.empty_like, x).ok


def test_a_product_has_the_type_that_it_asks_for():
    a, b = torch.randn(5, 64).bfloat16(), torch.randn(64, 7).bfloat16()

    def product(a, b):
        return torch.mm(a, b, out_dtype=torch.float32)

    assert normcheck.match(a.float() @ b.float(), product, a, b).ok
    assert verdicts(normcheck.match((a @ b).float(), product, a, b)) == {"fail"}


def norm(x, eps=1e-5, centred=False):
    h = x - x.mean(-1, keepdim=True) if centred else x
    return h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps)


@pytest.mark.parametrize(
    ("kernel", "option"),
    [
        (lambda x, eps=1e-5, centred=False: norm(x, 1e-5, centred), "eps"),
        (lambda x, eps=1e-5, centred=False: norm(x, eps), "centred"),
    ],
)
def test_a_default_argument_is_an_option(kernel, option):
    op = normcheck.formula(norm, x="rows cols")
    assert normcheck.check(norm, op, **FEW).ok
    failed = [row["case"] for row in normcheck.check(kernel, op, **FEW).rows if row["verdict"] == "fail"]
    assert failed
    assert all(f"{option}=" in case for case in failed)


def test_a_kernel_without_the_argument_gets_only_its_default():
    assert normcheck.check(lambda x: norm(x), normcheck.formula(norm, x="rows cols"), **FEW).ok


def attention(q, k, v):
    return (q @ k.mT / math.sqrt(q.shape[-1])).softmax(-1) @ v


@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (lambda x: x / len(x), {"x": "rows cols"}),
        (lambda x: x / math.sqrt(x.shape[-1]) * math.log(x.shape[0] + 1), {"x": "rows cols"}),
        (lambda x, w: x @ w, {"x": "batch rows k", "w": "batch k cols"}),
        (attention, dict.fromkeys("qkv", "batch heads rows dim")),
        (lambda q, k, v: F.scaled_dot_product_attention(q, k, v), dict.fromkeys("qkv", "batch heads rows dim")),
    ],
)
def test_no_size_is_frozen(function, inputs):
    def without_last_block(*tensors, **named):
        y = function(*tensors, **named).clone()
        y[..., max(y.shape[-2] // 64 * 64, 64) :, :] = 0
        return y

    op = normcheck.formula(function, **inputs)
    sound = normcheck.check(function, op, **FEW)
    assert sound.ok
    assert all(len(set(sizes)) > 5 and max(sizes) > 128 for sizes in zip(*sizes_in(sound), strict=True))
    without_last_block.__signature__ = inspect.signature(function)
    assert "fail" in verdicts(normcheck.check(without_last_block, op, **FEW))


def test_a_branch_inside_pytorch_narrows_nothing():
    op = normcheck.formula(lambda x, w: F.conv2d(x, w), x="batch 3 8 8", w="4 3 3 3")
    assert normcheck.check(lambda x, w: F.conv2d(x, w), op, **FEW).ok
    assert "fail" in verdicts(normcheck.check(lambda x, w: F.conv2d(x, w) * (1 + (len(x) < 16)), op, **FEW))


def test_a_branch_on_a_size_is_followed_on_both_sides():
    def two_ways(x):
        return x.sum(0) if len(x) > 20 else x.mean(0)

    op = normcheck.formula(two_ways, x="rows cols")
    assert normcheck.check(two_ways, op, **FEW).ok
    for one_way in (lambda x: x.sum(0), lambda x: x.mean(0)):
        assert "fail" in verdicts(normcheck.check(one_way, op, **FEW))


def test_indices_of_an_example_keep_their_type_and_reach_the_whole_table():
    def lookup(table, ids):
        return table[ids]

    seen = []

    def kernel(table, ids):
        seen.append((ids.dtype, int(ids.min()) >= 0, int(ids.max()) == len(table) - 1, len(table)))
        return table[ids]

    op = normcheck.formula(lookup, example=(torch.randn(50, 8), torch.tensor([1, 4, 2], dtype=torch.int32)))
    assert normcheck.check(kernel, op, **FEW).ok
    assert {one[:2] for one in seen} == {(torch.int32, True)}
    assert any(is_last and rows > 5 for *_, is_last, rows in seen)


def flash(x):
    return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(*[x[None]] * 3)[0]


@pytest.mark.parametrize("is_training", [False, True])
def test_attention_with_no_dropout_is_not_random(is_training):
    heads = torch.nn.MultiheadAttention(16, 4, batch_first=True).train(is_training)
    layer = torch.nn.TransformerEncoderLayer(16, 4, 32, dropout=0.0, batch_first=True).train(is_training)
    x = torch.randn(2, 9, 16)
    for function in (lambda x: heads(x, x, x)[0], lambda x: heads(x, x, x, need_weights=False)[0], layer, flash):
        with torch.no_grad():
            got = function(x)
        assert normcheck.match(got, function, x).ok
        assert verdicts(normcheck.match(got * 1.002, function, x)) == {"fail"}


@pytest.mark.parametrize("draw", [lambda x: F.dropout(x, 0.5), torch.rand_like, lambda x: x.abs().multinomial(1)])
def test_real_randomness_is_refused(draw):
    x = torch.randn(3, 8)
    with pytest.raises(normcheck.InputError, match="random"):
        normcheck.match(draw(x), lambda x: draw(x), x)
    with pytest.raises(normcheck.InputError, match="random"):
        normcheck.formula(lambda x: draw(x), x="rows cols")


def append(cache, new, slots):
    cache[slots] = 2 * new


def test_code_that_returns_nothing_is_judged_by_what_it_writes():
    cache, new, slots = torch.randn(6, 4), torch.randn(2, 4), torch.tensor([4, 1])
    before, got = cache.clone(), cache.clone()
    append(got, new, slots)
    assert normcheck.match(got, append, cache, new, slots).ok
    assert torch.equal(cache, before)
    got[0] = 0
    assert verdicts(normcheck.match(got, append, cache, new, slots)) == {"fail"}


def test_a_kernel_that_returns_nothing_is_swept():
    op = normcheck.formula(append, cache="size dim", new="tokens dim", slots="tokens: distinct(size)")
    assert normcheck.check(append, op, **FEW).ok
    assert "fail" in verdicts(normcheck.check(lambda cache, new, slots: append(cache, new, slots.flip(0)), op, **FEW))


def test_a_live_cache_is_left_as_it_was():
    class Cache:
        def __init__(self):
            self.keys, self.layers, self.seen = torch.randn(3, 4), [torch.zeros(4)], 3

    def step(x, cache):
        cache.keys = torch.cat([cache.keys, x])
        cache.layers[0] += 1
        cache.layers.append(x)
        cache.seen += 1
        return x @ cache.keys.T / cache.seen

    cache, x = Cache(), torch.randn(1, 4)
    keys = cache.keys
    assert normcheck.match(x @ torch.cat([keys, x]).T / 4, step, x, cache).ok
    assert cache.keys is keys
    assert cache.seen == 3
    assert [one.tolist() for one in cache.layers] == [[0] * 4]


def test_a_trace_that_differs_from_the_code_is_refused(monkeypatch):
    from normcheck._tracing import rules

    monkeypatch.setitem(rules.RULES, "sin", "cos({self})")
    x = torch.randn(3, 11)
    with pytest.raises(normcheck.InputError, match="another y than the code does in float64"):
        normcheck.match(x.sin() * 3.25, lambda x: x.sin() * 3.25, x)
    with pytest.raises(normcheck.InputError, match="another y than the code does in float64"):
        normcheck.formula(lambda x: x.sin(), x="rows cols")


def test_an_operator_with_a_gradient_of_its_own_is_followed_forward():
    class Through(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.round()

        @staticmethod
        def backward(ctx, g):
            return g

    x = torch.randn(3, 8) * 9
    assert normcheck.match(x.round(), lambda x: Through.apply(x), x).ok
    op = normcheck.formula(lambda x: Through.apply(x), x="rows cols")
    assert normcheck.check(lambda x: x.round(), op, **FEW).ok
    # What autograd would derive from the forward pass is not what the author wrote.
    with pytest.raises(normcheck.InputError, match="backward|gradient"):
        normcheck.check(lambda x: Through.apply(x), op, backward=True, **FEW)
