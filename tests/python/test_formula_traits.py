"""A user's formula can say all that a built-in one does, and then gets the same from the harness."""

import pytest

import normcheck

torch = pytest.importorskip("torch")

NORM = '''
saved = "rstd"
formula = """
rstd = rsqrt(mean(f32(x) * f32(x)) + eps)
y = dtype(f32(x) * rstd * f32({gain}))
"""
[inputs]
x = "rows cols"
{gain} = "cols"
[options]
eps = 1e-6
'''


@pytest.fixture
def norm(tmp_path):
    def with_keys(*keys, gain="gamma"):
        path = tmp_path / "my_norm.toml"
        path.write_text("\n".join(keys) + NORM.format(gain=gain))
        return str(path)

    return with_keys


def rms_norm(x, gamma, eps=1e-6):
    return (x.float() * (x.float().square().mean(-1, keepdim=True) + eps).rsqrt() * gamma.float()).to(x.dtype)


def check(kernel, **arguments):
    return normcheck.check(kernel, dtypes=["f32"], suite="jit", **arguments)


def test_a_layer_is_built_at_each_width(norm):
    class Halved(torch.nn.RMSNorm):
        def forward(self, x):
            return super().forward(x) / (2 if self.normalized_shape[0] > 64 else 1)

    with pytest.raises(normcheck.InputError, match="layer = true"):
        normcheck.module(torch.nn.RMSNorm, op=norm(gain="weight"))
    op = norm("layer = true", gain="weight")
    assert check(normcheck.module(torch.nn.RMSNorm, op=op)).ok
    assert check(normcheck.module(Halved, op=op)).failures


class DynamicTanh(torch.nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.alpha, self.gain = torch.nn.Parameter(torch.ones(1)), torch.nn.Parameter(torch.ones(cols))

    def forward(self, x):
        return (self.alpha * x).tanh() * self.gain


@pytest.mark.parametrize("keys", ["layer = true", "layer = true\nany_rank = true"])
def test_a_layer_is_as_wide_as_the_weight_that_lies_along_x(tmp_path, keys):
    op = tmp_path / "dynamic_tanh.toml"
    op.write_text(
        keys + '\nformula = "y = tanh(alpha * x) * gain"\ninputs = {x = "rows cols", alpha = "1", gain = "cols"}'
    )
    assert check(normcheck.module(DynamicTanh, op=op)).ok
    built = check(DynamicTanh(48), op=op)
    assert built.ok
    assert {row["cols"] for row in built.rows if row["verdict"] == "pass"} == {48}


def test_infer_observes_a_norm_of_rows(norm):
    op = norm("layer = true", "any_rank = true")
    found = normcheck.infer(lambda x, gamma, eps: rms_norm(x, gamma, 1e-5), op, dtypes=["f32"], suite="jit")
    assert found.observations["f32"]["eps"] == "always 1e-05, added under the root"
    assert found.observations["f32"]["divisor"] == "n"


def test_any_rank_brings_cases_of_other_ranks(norm):
    def along_axis_1(x, gamma, eps):
        return x * (x.square().mean(min(1, x.dim() - 1), keepdim=True) + eps).rsqrt() * gamma

    op = norm("any_rank = true")
    assert check(along_axis_1, op=op).ok
    assert check(normcheck.kernel(rms_norm, op=op, supports="nd")).ok
    assert check(normcheck.kernel(along_axis_1, op=op, supports="nd")).failures


def test_lines_are_quoted_unless_the_file_says_otherwise(norm):
    x, gamma = torch.randn(8, 64, generator=torch.Generator().manual_seed(1)) / 100, torch.ones(64)
    y = rms_norm(x, gamma, 1e-5)
    assert "of the formula" in str(normcheck.judge(norm(), x=x, gamma=gamma, y=y))
    unquoted = normcheck.judge(norm("quote_lines = false"), x=x, gamma=gamma, y=y)
    assert unquoted.failures
    assert "of the formula" not in str(unquoted)


def test_a_dtype_on_request_goes_only_to_a_kernel_that_lists_it(norm):
    op = norm('on_request = "f16"')

    def dtypes_passed(**fields):
        report = normcheck.check(normcheck.kernel(rms_norm, op=op, **fields), dtypes=["f32", "f16"], suite="jit")
        return {row["dtype"] for row in report.rows if row["verdict"] == "pass"}

    assert dtypes_passed() == {"f32"}
    assert dtypes_passed(supports="f16") == {"f32", "f16"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('layer = "perhaps"', "my_norm.toml:1"),
        ('on_request = "f64"', "unknown dtype 'f64'"),
        ('on_request = "f32"', "first dtype"),
        ('any_rank = true\nrows = ""', "any_rank needs"),
    ],
)
def test_a_mistake_in_them_is_named(norm, keys, message):
    with pytest.raises(normcheck.InputError, match=message):
        check(rms_norm, op=norm(keys))
