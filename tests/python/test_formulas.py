"""PyTorch code as the operator and the contract."""

import importlib
import re

import pytest

import normcheck

torch = pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = pytest.mark.usefixtures("seeded_torch")


def gated(x, z, weight, eps=1e-6):
    h = x.float() * F.silu(z.float())
    return weight * (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype)


def exactly_gated(x, z, weight, eps=1e-6):
    h = x.double() * F.silu(z.double())
    return F.rms_norm(h, h.shape[-1:], weight.double(), eps).to(x.dtype)


def gated_inputs(dtype=torch.float32):
    return [torch.randn(*shape).to(dtype) for shape in [(5, 70), (5, 70), (70,)]]


def gated_op(**fields):
    return normcheck.formula(gated, x="rows cols", z="rows cols", weight="cols", **fields)


def outputs_with(report, verdict):
    return {row["output"] for row in report.rows if row["verdict"] == verdict}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_the_formulas_own_result_and_the_exact_one_match(dtype):
    inputs = gated_inputs(dtype)
    assert normcheck.assert_matches(gated(*inputs), gated, *inputs).ok
    assert normcheck.assert_matches(exactly_gated(*inputs), gated, *inputs).ok


def test_one_element_that_allclose_admits_fails_and_is_named():
    inputs = gated_inputs()
    got = exactly_gated(*inputs)
    got[3, 41] *= 1.00005
    assert torch.allclose(got, gated(*inputs), rtol=1e-4)
    assert not normcheck.match(got, gated, *inputs).ok
    with pytest.raises(AssertionError, match=r"\[3, ?41\]"):
        normcheck.assert_matches(got, gated, *inputs)


def test_a_mismatch_tells_of_each_output_and_of_no_sweep():
    def extremes(x):
        return x.amax(-1), x.sum(), x.amin(-1)

    x = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    report = normcheck.match((torch.tensor([2.0, 4.5]), x.sum(), torch.tensor([0.75, 3.0])), extremes, x)
    assert str(report).splitlines() == [
        "y0 (f32, 2) does not match extremes: wrong value; 1 of 2 elements is wrong (50%)",
        "  worst element: y0[1]  got 4.5   exact 4   allowed 4",
        "  greatest absolute difference: 0.5",
        "y2 (f32, 2) does not match extremes: wrong value; 1 of 2 elements is wrong (50%)",
        "  worst element: y2[0]  got 0.75   exact 1   allowed 1",
        "  greatest absolute difference: 0.25",
        "y1 (f32, a scalar) matches extremes",
        "FAILED",
    ]


class TorchOnDevice(torch.Tensor):
    """It says that it is on a GPU, and lets nothing be done with it but a copy to the host."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, dtype=values.dtype, device="cuda")
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.detach.default:
            return cls(args[0].held)
        assert (func, kwargs["device"].type) == (torch.ops.aten._to_copy.default, "cpu")
        return args[0].held.clone()


class CuPyOnDevice:
    __cuda_array_interface__ = None

    def __init__(self, values):
        self.get = values.numpy
        self.ndim, self.shape, self.dtype = values.ndim, tuple(values.shape), self.get().dtype

    def __array__(self, *_, **__):
        raise TypeError("it is not copied unasked")


@pytest.mark.parametrize("on_device", [TorchOnDevice, CuPyOnDevice])
def test_tensors_may_be_on_any_device(on_device):
    inputs = gated_inputs()
    got, there = exactly_gated(*inputs), list(map(on_device, inputs))
    for formula in (gated, gated_op(dtypes="f32")):
        assert normcheck.match(on_device(got), formula, *there).ok
        assert outputs_with(normcheck.match(on_device(got * 1.001), formula, *there), "fail")


def test_a_module_and_what_it_makes_may_be_on_any_device():
    class Shifted(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x) + torch.arange(self.out_features, device="cuda")

    layer, x = Shifted(8, 4), torch.randn(3, 8)
    got = (F.linear(x.double(), layer.weight.double(), layer.bias.double()) + torch.arange(4)).float()
    layer._parameters = {name: TorchOnDevice(one.detach()) for name, one in layer.named_parameters()}
    assert normcheck.match(TorchOnDevice(got), layer, TorchOnDevice(x)).ok
    with pytest.raises(normcheck.InputError, match="no values"):
        normcheck.match(got.to("meta"), layer, x)


def test_each_output_of_a_tuple_is_judged():
    def moments(x):
        return x.mean(-1), x.var(-1)

    x = torch.randn(4, 50)
    mean, variance = (one.float() for one in moments(x.double()))
    normcheck.assert_matches((mean, variance), moments, x)
    report = normcheck.match((mean, variance * 49 / 50), moments, x)
    assert [row["verdict"] for row in report.rows] == ["pass", "fail"]
    with pytest.raises(normcheck.InputError, match="a tensor for each"):
        normcheck.match(mean, moments, x)


def test_a_result_of_another_shape_or_type_is_refused():
    x = torch.randn(4, 6)
    with pytest.raises(normcheck.InputError, match=r"\(6, 4\)"):
        normcheck.match(x.exp().T, torch.exp, x)
    with pytest.raises(normcheck.InputError, match="bf16"):
        normcheck.match(x.exp().bfloat16(), torch.exp, x)


def test_undecided_is_not_ok():
    def cancelling(x):
        return x + 1e10 - 1e10

    x = torch.randn(4, 6)
    report = normcheck.match(x.clone(), cancelling, x)
    assert {row["verdict"] for row in report.rows} == {"undecided"}
    assert not report.ok
    with pytest.raises(AssertionError, match="undecided"):
        normcheck.assert_matches(x.clone(), cancelling, x)


def test_a_guard_against_nan_leaves_a_result_decided():
    def guarded(x):
        return torch.where(x.softmax(-1).isnan(), 0, x.softmax(-1))

    x = torch.randn(4, 6)
    assert normcheck.match(x.softmax(-1), guarded, x).ok


def test_keywords_reach_the_function():
    x, z, weight = gated_inputs()
    got = exactly_gated(x, z, weight, eps=0.01)
    normcheck.assert_matches(got, gated, x, weight=weight, z=z, eps=0.01)
    assert outputs_with(normcheck.match(got, gated, x, z, weight), "fail")


def test_a_captured_tensor_counts_with_its_present_values():
    x, weight = torch.randn(3, 200), torch.randn(200, 40)

    def projected(x):
        return x @ weight

    got = (x.double() @ weight.double()).float()
    normcheck.assert_matches(got, projected, x)
    weight[7, 7] += 1
    assert outputs_with(normcheck.match(got, projected, x), "fail")


def test_inputs_may_be_masks_and_indices():
    def picked(x, mask, index):
        return x.masked_fill(mask, -torch.inf).log_softmax(-1).gather(-1, index)

    x, mask, index = torch.randn(6, 30), torch.rand(6, 30) < 0.3, torch.randint(10, (6, 2))
    mask[:, :10] = False
    got = picked(x.double(), mask, index).float()
    normcheck.assert_matches(got, picked, x, mask, index)
    assert outputs_with(normcheck.match(got, picked, x, mask.flip(0), index), "fail")
    assert outputs_with(normcheck.match(got, picked, x, mask, index.flip(0)), "fail")


def test_code_in_place_is_followed_through_views_and_changes_no_input():
    def in_place(x):
        x.mul_(3)
        x[:, :4] += 1
        return x.relu_()

    x = torch.randn(3, 10)
    before = x.clone()
    normcheck.assert_matches(in_place(x.double()).float(), in_place, x)
    assert torch.equal(x, before)
    assert outputs_with(normcheck.match((3 * x).relu(), in_place, x), "fail")


def test_a_sweep_keeps_to_where_and_judges_every_gradient():
    widths = set()

    def kernel(x, z, weight):
        widths.add(x.shape[-1])
        return exactly_gated(x, z, weight)

    report = normcheck.assert_correct(kernel, gated_op(where="cols%16==0"), dtypes="bf16", suite="jit", backward=True)
    assert outputs_with(report, "pass") == {"y", "dx", "dz", "dweight"}
    assert len(widths) > 3
    assert all(width % 16 == 0 for width in widths)


def test_a_saved_formula_is_the_same_operator(tmp_path):
    op = gated_op()
    op.save(tmp_path / "other_name.toml")
    loaded = normcheck.formula(tmp_path / "other_name.toml")
    assert loaded.name == op.name
    inputs = gated_inputs()
    normcheck.assert_matches(exactly_gated(*inputs), loaded, *inputs)
    assert outputs_with(normcheck.match(exactly_gated(*inputs, eps=0.01), loaded, *inputs), "fail")


def test_an_isolated_kernel_gets_the_same_verdicts():
    def kernel(x):
        return x * x.sigmoid() * (1.001 if x.shape[-1] % 2 else 1)

    op = normcheck.formula(lambda x: F.silu(x), x="rows cols", name="swish")
    here, apart = (normcheck.check(kernel, op, dtypes="f32", suite="jit", isolate=one) for one in (False, True))
    assert outputs_with(here, "pass") == outputs_with(here, "fail") == {"y"}
    assert {(row["case"], row["verdict"]) for row in apart.rows} == {(row["case"], row["verdict"]) for row in here.rows}


def test_a_module_gets_the_formulas_parameters_filled_in():
    def model(approximate="none"):
        return torch.nn.Sequential(torch.nn.Linear(12, 20), torch.nn.GELU(approximate))

    op = normcheck.formula(model(), example=(torch.randn(4, 12),))
    report = normcheck.assert_correct(model(), op, dtypes="f32", suite="jit", backward=True)
    assert len(outputs_with(report, "pass")) == 4  # the result, and the gradients of input, weight and bias
    assert outputs_with(normcheck.check(model("tanh"), op, dtypes="f32", suite="jit"), "fail")


def with_noise(x):
    return x + torch.rand_like(x)


def with_a_bessel_function(x):
    return torch.special.bessel_j0(x)


@pytest.mark.parametrize(
    ("function", "cause"),
    [(with_noise, "rand.* is random"), (with_a_bessel_function, "bessel_j0")],
)
def test_what_cannot_be_traced_is_named_with_the_users_line(function, cause):
    first = function.__code__.co_firstlineno
    x = torch.randn(2, 3)
    for attempt in (lambda: normcheck.formula(function, x="rows cols"), lambda: normcheck.match(x, function, x)):
        with pytest.raises(normcheck.InputError, match=cause) as caught:
            attempt()
        assert re.search(rf"test_formulas\.py\D+{first + 1}\b", str(caught.value))


def test_eager_admits_results_stored_in_the_dtype():
    def fused(a, b, c):
        return (a.float() * b.float() + c.float()).to(a.dtype)

    a, b, c = torch.randn(3, 8, 100).bfloat16()
    assert outputs_with(normcheck.match(a * b + c, fused, a, b, c), "fail")
    normcheck.assert_matches(a * b + c, fused, a, b, c, contract="eager")
    assert outputs_with(normcheck.match(a * b + c * 1.05, fused, a, b, c, contract="eager"), "fail")


def test_tf32_admits_operands_of_eleven_bits_but_not_of_eight():
    a, b = torch.randn(2, 32, 32)

    def product_without(bits):
        left, right = ((one.view(torch.int32) & -(1 << bits)).view(torch.float32).double() for one in (a, b))
        return (left @ right).float()

    report = normcheck.match(product_without(13), torch.matmul, a, b)
    assert outputs_with(report, "fail")
    assert "tf32" in str(normcheck.match(TorchOnDevice(product_without(13)), torch.matmul, a, b)).lower()
    normcheck.assert_matches(product_without(13), torch.matmul, a, b, contract="tf32")
    assert outputs_with(normcheck.match(product_without(16), torch.matmul, a, b, contract="tf32"), "fail")


@pytest.mark.parametrize(
    ("model", "name"), [("t5", "T5LayerNorm"), ("llama", "LlamaRMSNorm"), ("gemma", "GemmaRMSNorm")]
)
def test_a_norm_of_hugging_face_meets_its_own_source(model, name):
    pytest.importorskip("transformers")
    norm = getattr(importlib.import_module(f"transformers.models.{model}.modeling_{model}"), name)
    op = normcheck.formula(norm(96), example=(torch.randn(2, 5, 96),))
    report = normcheck.assert_correct(norm(96), op, dtypes="bf16", suite="jit", backward=True)
    assert len(outputs_with(report, "pass")) == 3  # the result, and the gradients of input and weight
    assert outputs_with(normcheck.check(norm(96, eps=1e-5), op, dtypes="f32", suite="jit"), "fail")


def test_a_cast_that_may_overflow_within_its_error_is_undecided():
    """The difference may be off by thousands, so the cast may give any code, or leave the range of e4m3."""

    def cast(a, b):
        return ((a - b) * 1e9).sum(-1).to(torch.float8_e4m3fn).float()

    a = torch.full((4, 2), 3.0)
    assert {row["verdict"] for row in normcheck.match(torch.full((4,), 240.0), cast, a, a).rows} == {"undecided"}


def test_the_errors_of_two_branches_do_not_cancel():
    def size_of_sum(x):
        total = (x - x.mean(-1, keepdim=True)).sum(-1)
        return torch.where(total > 0, total, -total) + 1e-9

    x = torch.randn(64, 1000)
    assert "fail" not in {row["verdict"] for row in normcheck.match(size_of_sum(x), size_of_sum, x).rows}


def test_choices_in_doubt_do_not_average_out():
    def mean_of_choices(x):
        stored = x.bfloat16().float()
        return torch.where(stored > x, stored, -x).mean(-1) + 20

    x = torch.rand(4, 4000) + 1
    assert normcheck.match(mean_of_choices(x), mean_of_choices, x).ok
