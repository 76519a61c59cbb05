"""Each of these was once green, though nothing had shown the kernel to be right."""

import collections
import math

import numpy
import pytest

import normcheck

torch = pytest.importorskip("torch")
F = torch.nn.functional


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def swept(kernel, op, **fields):
    return normcheck.check(kernel, op=op, **{"dtypes": ["f32"], "suite": "jit", **fields})


def divergence(p, q):
    return (p * (p.log() - q.log())).sum(-1)


def test_a_formula_is_swept_where_it_is_defined():
    op = normcheck.formula(divergence, p="rows cols", q="rows cols")
    short = swept(lambda p, q: divergence(p[:, :8], q[:, :8]), op, suite="quick")
    assert not short.ok
    assert short.failures[0]["region"] == "width at least 9"
    sound = swept(divergence, op, strict=True, backward=True)
    assert sound.ok, sound
    assert "log in line 6 of the formula" in str(sound)
    assert "so the cases have p_domain=positive and q_domain=positive" in str(sound)


@pytest.mark.parametrize(
    ("function", "domains"),
    [
        (lambda a, b: a * b.sqrt(), {"b_domain=positive"}),
        (lambda a, b: a * b.log() + (1 - a) * (1 - b).log(), {"b_domain=unit"}),
        (lambda a, b: a.log().log() + b, {"a_domain=above_one"}),
        (lambda a, b: (a - b).log(), {"a_domain=above_one", "b_domain=unit"}),
        (lambda a, b: torch.where(a > 0, a.log(), b), set()),
    ],
)
def test_only_the_inputs_that_need_it_are_narrowed(function, domains):
    report = swept(function, normcheck.formula(function, a="rows cols", b="rows cols"))
    assert report.ok, report
    assert {part for row in report.rows for part in row["case"].split("/") if "_domain" in part} == domains


def test_a_formula_that_no_domain_suits_names_the_input_and_the_line():
    def far(x):
        return (x - 1000).log().sum(-1)

    report = swept(far, normcheck.formula(far, x="rows cols"))
    assert not report.ok
    assert "log in line 6 of the formula (y = squeeze(sum(log(x - 1000)))) is undefined for some values of x" in str(
        report
    )


def test_a_sweep_must_be_decided_at_large_sizes_too():
    """The angle grows with the column, and so does what its rounding to bf16 may do."""

    def turned(x):
        return torch.cos(x + 8 * torch.arange(x.shape[-1]).to(x.dtype))

    def cut_short(x):
        return torch.where(torch.arange(x.shape[-1]) < 600, turned(x), 0)

    report = swept(cut_short, normcheck.formula(turned, x="rows cols"), dtypes=["bf16"])
    assert (report.ok, report.failures) == (False, [])
    assert "TOO LITTLE WAS JUDGED" in str(report)
    assert "ordinary inputs were decided only up to cols=" in str(report)


def waves(p, f):
    return torch.cos(p[:, None] * f)


@pytest.mark.parametrize("turn", [lambda y: y, lambda y: y.T.contiguous(), lambda y: y.flatten()])
def test_elements_without_a_useful_bound_leave_a_match_undecided(turn):
    p, f = torch.arange(4096).bfloat16(), torch.linspace(0.9, 1, 32).bfloat16()
    got = waves(p, f)
    got[600:] = 0
    report = normcheck.match(turn(got), lambda p, f: turn(waves(p, f)), p, f)
    assert (report.ok, report.rows[0]["verdict"]) == (False, "undecided")
    # An angle is good to 2^-8 of itself, and the usual cosine is 2 / pi.
    assert report.rows[0]["decided"] == pytest.approx(2 / math.pi * 256 / 4096, rel=0.5)
    assert f"{100 * report.rows[0]['decided']:.4g}% of its elements were decided" in str(report)
    assert normcheck.match(turn(waves(p[:40], f)), lambda p, f: turn(waves(p, f)), p[:40], f).ok


def test_a_few_small_rows_without_a_useful_bound_count_too():
    p, f, size = torch.rand(4096).bfloat16(), torch.linspace(0.9, 1, 32).bfloat16(), torch.ones(4096, 1).bfloat16()
    p[-4:], size[-4:] = 3000, 0.125
    got = waves(p, f) * size
    got[-4:] = 0
    assert normcheck.match(got, lambda p, f, size: waves(p, f) * size, p, f, size).rows[0]["verdict"] == "undecided"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_elements_that_are_merely_small_or_near_a_tie_leave_it_decided(dtype):
    def gelu(x):
        return 0.5 * x * (1 + torch.erf(x * 0.5**0.5))

    ramp, logits = torch.linspace(-20, 10, 4000).to(dtype), torch.randn(256, 4000).to(dtype)
    for function, x in [
        (gelu, ramp),
        (lambda x: (30 * x.float()).softmax(-1).to(dtype), logits),
        (lambda x: (x * 3).argmax(-1), logits),
        (lambda x: torch.sign(x * 3 + 1), logits),
        (lambda x: x[:, :64] @ x[:64], logits),
    ]:
        normcheck.assert_matches(function(x), function, x)


def test_a_result_in_the_memory_of_an_argument_is_refused():
    x, array = torch.randn(8, 16), numpy.ones((8, 16), "float32")
    op = normcheck.formula(F.silu, input="rows cols")
    for refused in [
        lambda: normcheck.match(x.zero_(), F.silu, x),
        lambda: normcheck.match(x, op, x),
        lambda: normcheck.match(x[:, :8], lambda x: x[:, :8] * x[:, 8:], x),
        lambda: normcheck.match(x, lambda x: x.mul_(2), x),
        lambda: normcheck.match(x, lambda: F.silu(x)),
        lambda: normcheck.match((x + 1, x), lambda x: (x + 1, x * 2), x),
        lambda: normcheck.match(array, lambda x: x * x, array),
        lambda: normcheck.judge("rms_norm", x=x, y=x),
        lambda: normcheck.judge("rms_norm", x=x.numpy(), y=x),
    ]:
        with pytest.raises(normcheck.InputError, match="shares memory with the argument"):
            refused()


def test_memory_may_be_shared_where_nothing_is_lost():
    x, both, out = torch.randn(8, 16), torch.randn(8, 32), torch.empty(8, 16)
    normcheck.assert_matches(x.T, lambda x: x.T, x)
    normcheck.assert_matches(torch.mul(both[:, :16], 2, out=both[:, 16:]), lambda x: x * 2, both[:, :16])
    normcheck.assert_matches(torch.mul(x, 2, out=out), lambda out, x: out.copy_(x * 2), out, x)
    normcheck.assert_matches(x.T, normcheck.formula(lambda x: x.T, x="rows cols"), x)


def test_a_gradient_may_be_the_incoming_one_itself_only_where_the_formula_says_so():
    a, b, dy = torch.randn(3, 8, 16)
    op = normcheck.formula(lambda a, b: a - b, name="minus", a="rows cols", b="rows cols")
    backward = op.name.replace("minus", "minus_backward")
    assert normcheck.judge(backward, a=a, b=b, dy=dy, da=dy, db=-dy).ok
    with pytest.raises(normcheck.InputError, match="db shares memory with the argument dy"):
        normcheck.judge(backward, a=a, b=b, dy=dy, da=dy.clone(), db=dy)


@pytest.mark.parametrize("keys", [("a", "b"), ("x", "y"), (0, 1), (1, 0), ("inf", "true"), ("γ", "β"), ("a b", "a_b")])
def test_dicts_are_paired_by_key(keys):
    def both(x):
        return {keys[0]: x + 1, keys[1]: x * 2}

    x = torch.randn(8, 16)
    assert normcheck.match({keys[1]: x * 2, keys[0]: x + 1}, both, x).ok
    assert not normcheck.match({keys[1]: x + 1, keys[0]: x * 2}, both, x).ok
    if keys != ("a b", "a_b"):  # which a file cannot tell apart
        op = normcheck.formula(both, x="rows cols")
        assert not normcheck.match({keys[1]: x + 1, keys[0]: x * 2}, op, x).ok
        assert swept(lambda x: {keys[1]: x * 2, keys[0]: x + 1}, op).ok
        assert not swept(lambda x: {keys[1]: x + 1, keys[0]: x * 2}, op).ok


def test_keys_count_at_any_depth_and_in_named_tuples():
    x = torch.randn(8, 16)
    Ours, Theirs = collections.namedtuple("Ours", "a b"), collections.namedtuple("Theirs", "b a")
    assert normcheck.match((x - 1, {"b": x * 2, "a": x + 1}), lambda x: (x - 1, {"a": x + 1, "b": x * 2}), x).ok
    assert not normcheck.match((x - 1, {"b": x + 1, "a": x * 2}), lambda x: (x - 1, {"a": x + 1, "b": x * 2}), x).ok
    assert not normcheck.match(Theirs(x + 1, x * 2), lambda x: Ours(x + 1, x * 2), x).ok
    with pytest.raises(normcheck.InputError, match=r"has the keys \['a', 'b'\], and the kernel's has \['b', 'c'\]"):
        normcheck.match({"b": x + 1, "c": x * 2}, lambda x: {"a": x + 1, "b": x * 2}, x)


WORDS = "inf true false pi axis0 t1 y dx dy on exp sum dtype f32 pad seed view captured n5 x_domain γ σ2 größe"


@pytest.mark.parametrize("name", WORDS.split())
def test_an_argument_may_have_any_name(name):
    """The formula has an infinity, a truth and a name of its own for a step."""
    body = "torch.full_like(x, True, dtype=torch.bool) * x.clamp(max={}) + {}.exp() * {}.exp()"
    right = eval(f"lambda x, {name}: " + body.format("math.inf", name, name))
    wrong = eval(f"lambda x, {name}: " + body.format(name, name, name))
    x, other = torch.randn(5, 16), torch.randn(5, 16)
    assert normcheck.match(right(x, other), right, x, **{name: other}).ok
    assert not normcheck.match(wrong(x, other), right, x, other).ok
    for op in (
        normcheck.formula(right, dtypes="f32", x="rows cols", **{name: "rows cols"}),
        normcheck.formula(right, dtypes="f32", example=(x, other)),
    ):
        assert normcheck.match(right(x, other), op, x, **{name: other}).ok
        assert not normcheck.match(wrong(x, other), op, x, other).ok
    case = f"{op.name}/f32/5x16/normal/seed=1"
    assert normcheck.check(right, op=op, suite=case, backward=True).ok
    assert not normcheck.check(wrong, op=op, suite=case).ok


@pytest.mark.parametrize("name", ["inf", "δ"])
def test_so_may_a_dimension(name):
    def capped(x, γ, β):
        return x.clamp(max=math.inf) * γ + β

    op = normcheck.formula(capped, x=f"rows {name}", γ=name, β=name, where=f"{name}%2==0")
    assert swept(lambda x, β, γ: x * γ + β, op).ok
    assert not swept(lambda x, γ, β: x.clamp(max=x.shape[-1]) * γ + β, op).ok
