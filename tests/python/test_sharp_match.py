"""What `match` tells from rounding: small gains, NaN where none can come, choices, integers, masks and recurrences."""

import math
import os
import pickle

import pytest
import torch
import torch.nn.functional as F

import normcheck


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def verdict(got, formula, *arguments, **keywords):
    (row,) = normcheck.match(got, formula, *arguments, **keywords).rows
    return row["verdict"]


def exact(formula, *inputs):
    return formula(*(one.double() if one.is_floating_point() else one for one in inputs))


def mlp(x, up, down):
    return F.gelu(x @ up / 16) @ down


def causal(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


@pytest.mark.parametrize(
    ("formula", "shapes", "gain"),
    [
        (lambda x: F.layer_norm(x, (4096,)), [(64, 4096)], 6e-6),
        (lambda x: F.rms_norm(x, (4096,)), [(64, 4096)], 6e-6),
        (lambda a, b: a @ b, [(64, 4096), (4096, 64)], 1e-5),
        (lambda x, w: F.conv2d(x, w, padding=1), [(1, 64, 14, 14), (16, 64, 3, 3)], 1e-5),
        (mlp, [(32, 256), (256, 1024), (1024, 256)], 1e-5),
        (causal, [(1, 2, 128, 64)] * 3, 1e-5),
        (lambda a, b: F.mse_loss(a, b), [(256, 4096)] * 2, 1e-3),
        (lambda x: x.cumsum(-1), [(8, 4096)], 2e-5),
    ],
    ids=["layer_norm", "rms_norm", "product", "convolution", "mlp", "attention", "mse_loss", "cumsum"],
)
def test_a_small_gain_fails_and_pytorch_passes(formula, shapes, gain):
    inputs = [torch.randn(shape) for shape in shapes]
    assert verdict(formula(*inputs), formula, *inputs) == "pass"
    assert verdict((exact(formula, *inputs) * (1 + gain)).float(), formula, *inputs) == "fail"


@pytest.mark.parametrize("terms", [64, 288])
def test_millions_of_sums_pass_in_a_shuffled_order(terms):
    """A convolution takes its taps and channels in an order of its own, and about one sum in a million strays far."""
    a, b = torch.randn(2048, terms), torch.randn(terms, 1024)
    got = torch.zeros(2048, 1024)
    for k in torch.randperm(terms).tolist():
        got.addcmul_(a[:, k : k + 1], b[k])
    assert verdict(got, torch.matmul, a, b) == "pass"


def test_the_gradient_of_an_online_softmax_passes_where_it_cancels():
    def online(x):
        most, total = x[:, :1].detach(), 0
        for part in x.split(2, -1):
            new = torch.maximum(most, part.detach().amax(-1, keepdim=True))
            most, total = new, total * (most - new).exp() + (part - new).exp().sum(-1, keepdim=True)
        return (x - most).exp() / total

    x, dy = (30 * torch.randn(4096, 12)).requires_grad_(), torch.ones(4096, 12)
    dy[0] = torch.randn(12)
    op = normcheck.formula(lambda x: x.softmax(-1), name="soft", x="rows cols")
    (dx,) = torch.autograd.grad(online(x), x, dy)
    (row,) = normcheck.judge(op.name.replace("soft", "soft_backward"), x=x, dy=dy, dx=dx).rows
    assert row["verdict"] != "fail"


@pytest.mark.parametrize("eps", [1e-8, 4.0])
def test_the_gradient_of_a_cosine_passes_through_its_norms(eps):
    def cosine(a, b):
        return F.cosine_similarity(a, b, eps=eps)

    a, b, dy = torch.randn(64, 16, requires_grad=True), torch.randn(64, 16, requires_grad=True), torch.randn(64)
    backward = normcheck.formula(cosine, a="rows cols", b="rows cols").name.replace("cosine", "cosine_backward")
    da, db = torch.autograd.grad(cosine(a, b), (a, b), dy)
    assert normcheck.match(cosine(a, b), cosine, a, b).ok
    assert normcheck.judge(backward, a=a, b=b, dy=dy, da=da, db=db).ok


def test_small_changes_that_bf16_loses_may_add_up():
    def formula(x, change):
        return (x + change).float().sum(-1)

    x, change = (1 + torch.rand(8, 16384)).bfloat16(), torch.full((8, 16384), 0.003).bfloat16()
    assert torch.equal(x + change, x)
    assert verdict(formula(x, change), formula, x, change) == "pass"


def test_the_score_rises_with_the_error_through_both_stages():
    def formula(x):
        return F.rms_norm(x, (4096,))

    x = torch.randn(1, 4096)
    gots = [(exact(formula, x) * (1 + 2e-7 * 1.3**step)).float() for step in range(18)]
    scores = [normcheck.match(got, formula, x).rows[0]["score"] for got in gots]
    assert scores == sorted(scores)
    assert scores[0] < 0.5 < 1 < scores[-1]


# Each is too large to be made at once, in a way of its own.
LARGE = {
    "a row in pieces": (lambda x: F.layer_norm(x, (300_001,)), [(2, 300_001)]),
    "sums over rows": (lambda x, g: (g * F.layer_norm(x, (520,))).sum(0), [(1100, 520)] * 2),
    "long rows made one": (lambda x: x.exp().flatten()[5:] * 2, [(3, 200_003)]),
    "a transpose beside itself": (lambda x: x.exp() + x.exp().T, [(700, 700)]),
    "a product over rows": (lambda x, g: x.T @ g.softmax(-1), [(3000, 300), (3000, 200)]),
    "a transposed convolution": (lambda x, w: F.conv_transpose2d(x, w, stride=2), [(3, 20, 33, 35), (20, 9, 3, 3)]),
    "halves": (lambda x: torch.cat([-x[:, 150:], x[:, :150]], -1).flip(0) * 3, [(900, 300)]),
    "a table": (lambda x, i: x.exp()[(i.abs() * 500).long().clamp(max=2999)], [(3000, 130), (50,)]),
    "a maximum of all": (lambda x: x / x.abs().max(), [(600, 500)]),
    "a maximum of many tiles": (lambda x: x / x.abs().max(), [(1100, 1001)]),
    "a loss": (lambda x, y: F.mse_loss(x, y), [(1100, 1001)] * 2),
    "a loss of few rows": (lambda x: x.logsumexp(-1).mean(), [(70, 9001)]),
    "a sum that needs a sum": (lambda x: (x - x.exp().mean()).abs().sum(), [(1100, 1001)]),
    "a norm of a product": (lambda x, w: F.layer_norm(x @ w.T, (5000,)), [(150, 40), (5000, 40)]),
    "a softmax of a wide product": (lambda x, w: (x @ w.T / 3).softmax(-1), [(20, 9), (70_001, 9)]),
    "a scan down columns": (lambda x: x.cumsum(0), [(3000, 70)]),
    "pooling": (lambda x: F.max_pool2d(x, 3, 2, 1), [(2, 8, 130, 131)]),
}


@pytest.mark.parametrize("name", LARGE)
def test_tiles_cover_large_tensors_on_any_number_of_cores(name):
    formula, shapes = LARGE[name]
    inputs = [torch.randn(shape) for shape in shapes]
    right = formula(*inputs)
    wrong = right.contiguous().clone()
    wrong.view(-1)[-2:][0] += 0.01 * right.abs().max()
    cores = os.sched_getaffinity(0)
    rows = [normcheck.match(got, formula, *inputs).rows for got in (right, wrong)]
    assert [row["verdict"] for (row,) in rows] == ["pass", "fail"]
    try:
        os.sched_setaffinity(0, {min(cores)})
        assert [normcheck.match(got, formula, *inputs).rows for got in (right, wrong)] == rows
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.parametrize("reduce", [torch.sum, torch.max])
@pytest.mark.parametrize("place", [0, 555_555, -1])
def test_a_whole_tensor_is_reduced_with_none_of_its_tiles_left_out(reduce, place):
    def formula(x):
        return reduce(x.exp())

    x = torch.randn(1100, 1001)
    without = exact(formula, x).float()
    x.view(-1)[place] = 15
    assert verdict(without, formula, x) == "fail"
    assert normcheck.match(exact(formula, x).float(), formula, x).rows[0]["score"] < 0.5  # so the screen has cleared it


@pytest.fixture
def padded():
    mask = torch.arange(32) < 20
    return torch.randn(8, 32).masked_fill(~mask, math.nan), mask


def test_nan_is_admitted_only_where_it_can_reach(padded):
    def masked_sum(x, mask):
        return torch.where(mask, x, 0).sum(-1)

    x, mask = padded
    assert verdict(masked_sum(x, mask), masked_sum, x, mask) == "pass"
    assert verdict((x * mask).sum(-1), masked_sum, x, mask) == "fail"
    assert verdict(x.nan_to_num(), torch.nan_to_num, x) == "pass"
    assert verdict(x.clone(), torch.nan_to_num, x) == "fail"


def test_a_nan_in_a_column_that_is_never_read_leaves_the_rest_decided(padded):
    def first_columns(x):
        return x[:, :20].softmax(-1)

    x, _ = padded
    assert verdict(first_columns(x), first_columns, x) == "pass"
    assert verdict(first_columns(x) * 1.001, first_columns, x) == "fail"


@pytest.mark.parametrize("formula", [torch.tanh, lambda x: 30 * torch.tanh(x / 30), torch.sigmoid])
def test_a_function_with_a_limit_must_give_it_at_infinity(formula):
    x = torch.randn(4, 16)
    x[1, 2] = math.inf
    got = formula(x)
    assert verdict(got, formula, x) == "pass"
    got[1, 2] = math.nan
    assert verdict(got, formula, x) == "fail"


def test_attention_may_add_its_mask():
    q, k, v = torch.randn(3, 1, 1, 8, 4)
    k[..., 5, 0] = math.nan
    added = (q @ k.mT / 2 + torch.full((8, 8), -math.inf).triu(1)).softmax(-1) @ v
    assert added[..., 0, :].isnan().all()
    assert verdict(added, causal, q, k, v) != "fail"


@pytest.mark.parametrize(("place", "due"), [(8, "pass"), (15, "pass"), (2, "fail"), (11, "fail")])
def test_argmax_admits_only_places_that_can_be_the_maximum(place, due):
    x = torch.randn(4, 32)
    x[:, 8] = x[:, 15] = 9
    assert verdict(torch.full((4,), place), lambda x: x.argmax(-1), x) == due


@pytest.mark.parametrize("mode", ["floor", "trunc"])
def test_integers_divide_exactly(mode):
    def divide(i):
        return torch.div(i, 8, rounding_mode=mode)

    i = torch.arange(-40, 40) * 4
    assert verdict(divide(i), divide, i) == "pass"
    assert verdict(divide(i) - (i % 8 == 0).long(), divide, i) == "fail"


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32])
def test_integers_wrap_as_their_type_does(dtype):
    def formula(i):
        return i * 3 + 100

    most = torch.iinfo(dtype).max
    i = torch.randint(most // 2, most, (64,), dtype=dtype)
    assert verdict(formula(i), formula, i) == "pass"
    assert verdict(formula(i.long()).clamp(max=most).to(dtype), formula, i) == "fail"


def delta_rule(q, k, v):
    state, outputs = q.new_zeros(k.shape[-1], v.shape[-1]), []
    for step in range(len(q)):
        state = state + k[step, :, None] * (v[step] - k[step] @ state)[None]
        outputs.append(q[step] @ state)
    return torch.stack(outputs)


def test_a_bound_follows_an_error_that_contracts():
    q, k, v = torch.randn(3, 128, 4)
    k = F.normalize(k, dim=-1)
    got = delta_rule(q, k, v)
    assert verdict(got, delta_rule, q, k, v) == "pass"
    got[100:] *= 1.0005
    assert verdict(got, delta_rule, q, k, v) == "fail"


@pytest.mark.parametrize("mean", [0, 1])
def test_a_lost_block_shows_under_the_contract_of_fp8_tensor_cores(mean):
    def product(a, b):
        return a.float() @ b.float().T

    a, b = (torch.randn(2, 8, 7168) + mean).to(torch.float8_e4m3fn)
    contract = "hopper_fp8,promote_every=128"
    assert verdict(product(a, b), product, a, b, contract=contract) == "pass"
    assert verdict(product(a[:, :-128], b[:, :-128]), product, a, b, contract=contract) == "fail"


def test_tensor_cores_may_take_the_terms_in_another_order():
    def binade(x):
        return torch.exp2(x.abs().clamp(min=1e-30).log2().floor())

    a, b = torch.randn(2, 16384, 48).bfloat16()
    got = torch.zeros(48, 48, dtype=torch.float64)
    for block in torch.randperm(16384).split(8):
        terms = torch.cat([got[None], a[block, :, None].double() * b[block, None, :].double()])
        step = binade(terms.abs().amax(0)) * 2**-24
        got = (terms / step).trunc().sum(0) * step
        step = binade(got) * 2**-23
        got = (got / step).trunc() * step
    assert verdict(got.float(), lambda a, b: a.float().T @ b.float(), a, b) == "pass"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_masks_that_overflow_leave_a_softmax_decided(dtype):
    def masked(scores, causal, padding):
        return (scores + causal + padding).float().softmax(-1).to(scores.dtype)

    least = torch.finfo(dtype).min
    padding = torch.zeros(4, 1, 32, dtype=dtype)
    padding[..., 25:] = least
    inputs = (torch.randn(4, 32, 32) * 12).to(dtype), torch.full((32, 32), least, dtype=dtype).triu(1), padding
    got = masked(*inputs)
    assert verdict(got, masked, *inputs) == "pass"
    got[:, 20:, 3] += 0.5
    assert verdict(got, masked, *inputs) == "fail"


@pytest.mark.parametrize("size", [24, 18, 7])
def test_the_nearest_neighbour_is_decided(size):
    def resize(x):
        return F.interpolate(x, size=(size, size))

    x = torch.randn(1, 2, 12, 12)
    assert verdict(resize(x), resize, x) == "pass"
    assert verdict(resize(x).roll(1, -1), resize, x) == "fail"


class Block(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norms = torch.nn.ModuleList(torch.nn.LayerNorm(width) for _ in range(2))
        self.qkv, self.out = torch.nn.Linear(width, 3 * width), torch.nn.Linear(width, width)
        self.up, self.down = torch.nn.Linear(width, 4 * width), torch.nn.Linear(4 * width, width)

    def forward(self, x):
        heads = self.qkv(self.norms[0](x)).unflatten(-1, (3, -1, 32)).permute(2, 0, 3, 1, 4)
        x = x + self.out(causal(*heads).transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norms[1](x))))


@torch.no_grad()
def test_four_transformer_blocks_in_bf16_are_decided():
    model = torch.nn.Sequential(*(Block(64) for _ in range(4))).bfloat16()
    x = torch.randn(1, 32, 64).bfloat16()
    assert verdict(model(x), model, x) == "pass"
    assert verdict(model[:3](x), model, x) == "fail"


def spoilt(where, by):
    x = torch.randn(2, 8, 160, 35)
    got = F.silu(x)
    got[where] = by(got[where])
    return str(normcheck.match(got, lambda x: F.silu(x), x))


@pytest.mark.parametrize(
    ("where", "extent"),
    [
        ((..., slice(32, None)), "7680 of 89600 elements are wrong (8.57%), all in the last 3 columns"),
        ((..., slice(64, None), slice(None)), "53760 of 89600 elements are wrong (60%), all in the rows from 64 on"),
        ((slice(None), 5), "11200 of 89600 elements are wrong (12.5%), all in index 5 of axis 1"),
        ((..., slice(1, None, 4)), "23040 of 89600 elements are wrong (25.7%), all in the columns 1, 5, ... 33"),
        ((1, 2, 3, 4), "1 of 89600 elements is wrong (0.00112%)"),
        (..., "all 89600 elements are wrong"),
    ],
)
def test_a_failure_says_how_much_is_wrong_and_where(where, extent):
    assert f": wrong value; {extent}\n" in spoilt(where, lambda part: part + 1 + torch.rand_like(part))


@pytest.mark.parametrize(
    ("where", "by", "cause"),
    [
        ((..., slice(32, None)), torch.randn_like, "the tail of each row"),
        ((1, 3), torch.zeros_like, "the wrong elements are all 0"),
        (..., lambda part: part * 1.003, "every element is off by the same factor"),
        (..., lambda part: part - 0.002, "every element is off by the same amount"),
    ],
)
def test_generic_causes_reach_formulas(where, by, cause):
    assert f"likely cause: {cause}" in spoilt(where, by)


def test_an_ignored_stride_is_named_for_a_formula():
    def dense(x):
        return F.silu(x.as_strided(x.shape, (x.shape[1], 1)))

    op = normcheck.formula(F.silu, x="rows cols")
    report = normcheck.check(dense, op=op, supports="strides", suite=f"{op.name}/f32/8x33/normal/pad=3")
    assert report.failures[0]["likely_cause"] == "stride_ignored"


def test_noise_gets_no_generic_cause():
    assert "likely cause" not in spoilt(..., lambda part: part + 0.01 * torch.randn_like(part))


def test_the_cause_is_of_the_tensors_as_they_were_judged():
    x = torch.randn(16, 64)
    got = x.exp() * 1.01
    report = normcheck.match(got, torch.exp, x)
    got.zero_()
    x.zero_()
    assert "every element is off by the same factor" in str(report)
    assert str(pickle.loads(pickle.dumps(report))) == str(report)
    with pytest.raises(AssertionError, match="does not match exp") as raised:
        normcheck.assert_matches(got, torch.exp, x)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@pytest.mark.parametrize(
    "formula", [lambda x: x + 1, lambda x: (x * x).sum(-1), lambda x: x * (x * x).mean(-1, keepdim=True).rsqrt()]
)
def test_a_nan_that_a_kernel_swallows_fails_after_arithmetic_too(formula):
    x = torch.linspace(1, 2, 64)[None]
    x[0, 3] = torch.nan
    (row,) = normcheck.match(formula(x.nan_to_num()), formula, x).rows
    assert (row["verdict"], row["cause"]) == ("fail", "finite where the answer is not")


def centred_norm(x):
    h = x - x.mean(-1, keepdim=True)
    return h * ((h * h).mean(-1, keepdim=True) + 1e-12).rsqrt()


def test_a_norm_is_no_number_beside_an_infinity_and_no_nan_on_a_constant_row():
    x = torch.full((1, 64), 1000.0)
    assert normcheck.match(x * torch.nan, centred_norm, x).rows[0]["verdict"] == "fail"
    x[0, 3] = torch.inf
    assert normcheck.match(torch.zeros_like(x), centred_norm, x).rows[0]["verdict"] == "fail"
