"""PyTorch's functions, modules and tensors, given as they are for GroupNorm, BatchNorm and their like."""

import numpy
import pytest

import normcheck

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional


def passed(report):
    assert report.ok, report
    return [row for row in report.rows if row["verdict"] == "pass"]


def outputs(report):
    return {row["output"] for row in passed(report)}


def has_case(report, part):
    return any(part in row["case"] for row in passed(report))


@pytest.mark.parametrize(
    "function",
    [
        functional.group_norm,
        lambda x, weight, bias, groups, eps: functional.group_norm(x, groups, weight, bias, eps),
        lambda a, w, b, count, e: functional.group_norm(a, count, w, b, e),
        normcheck.module(nn.GroupNorm, "group_norm"),
        nn.GroupNorm(3, 6, eps=0.25),
    ],
)
def test_group_norm_is_called_with_its_groups_and_eps(function):
    case = "group_norm/f32/2x6x5/normal/eps=0.25/groups=3"
    report = normcheck.check(function, "group_norm", suite=case, backward=True)
    assert outputs(report) == {"y", "dx", "dgamma", "dbeta"}
    assert has_case(report, case)


def test_a_wrong_number_of_groups_fails():
    def one_group(x, weight, bias, num_groups, eps):
        return functional.group_norm(x, 1, weight, bias, eps)

    assert not normcheck.check(one_group, "group_norm", suite="group_norm/f32/2x6x5/groups=3").ok


@pytest.mark.parametrize(
    ("layer", "op", "shape", "option"),
    [
        (nn.GroupNorm(3, 6), "group_norm", "2x6x5", "groups=3"),
        (nn.BatchNorm1d(6).eval(), "batch_norm", "2x6x5", "training=false"),
        (nn.LayerNorm(6, eps=0.25), "layer_norm", "10x6", "eps=0.25"),
    ],
)
def test_a_built_module_keeps_its_width_and_options(layer, op, shape, option):
    report = normcheck.check(layer, op, suite=f"{op}/f32/{shape.replace('6', '4')}")
    assert has_case(report, f"/{shape}/normal/{option}/")


def test_batch_norm_is_checked_in_both_modes_with_its_running_statistics(command):
    suite = command.folder / command.suite("batch_norm/f32/2x3x5/momentum=0.5", "batch_norm/f32/2x3x5/training=false")
    for kernel, declared in [
        (normcheck.module(nn.BatchNorm1d, "batch_norm"), {}),
        (functional.batch_norm, {"overwrites": "running_mean,running_var"}),
    ]:
        report = normcheck.check(kernel, "batch_norm", suite=suite, dtypes="f32", **declared)
        assert outputs(report) == {"y", "running_mean_out", "running_var_out"}
        assert has_case(report, "training=false")
    assert 'overwrites="running_mean,running_var"' in str(
        normcheck.check(functional.batch_norm, "batch_norm", suite=suite)
    )


def test_batch_norm_may_do_without_running_statistics():
    def plain(x, weight, bias, eps):
        return functional.batch_norm(x, None, None, weight, bias, training=True, eps=eps)

    assert outputs(normcheck.check(plain, "batch_norm", suite="batch_norm/f32/2x3x5", backward=True)) == {
        "y",
        "dx",
        "dgamma",
        "dbeta",
    }
    x = randn(4, 3, 2, 5)
    assert normcheck.judge("batch_norm", x=x, y=plain(x, None, None, 1e-5)).ok


def test_a_gated_module_gets_its_gate():
    class Gated(nn.RMSNorm):
        def forward(self, hidden, gate):
            return super().forward(hidden) * functional.silu(gate)

    report = normcheck.check(normcheck.module(Gated, "gated_rms_norm"), suite="gated_rms_norm/f32/3x8", backward=True)
    assert outputs(report) == {"y", "dx", "dgate", "dgamma"}


def test_a_mask_and_a_scale_go_only_to_parameters_of_their_names(command):
    suite = command.folder / command.suite("softmax/f32/3x8", "softmax/f32/3x8/mask=true/scale=0.5")

    def masked(scores, dim=-1, mask=None, scale=1.0):
        return (scores * scale + (0 if mask is None else mask)).softmax(dim)

    def masks(function):
        return {"/mask=true" in row["case"] for row in passed(normcheck.check(function, "softmax", suite=suite))}

    assert masks(lambda a, dim=-1: a.softmax(dim)) == {False}
    assert masks(masked) == {False, True}


def test_statistics_may_come_as_one_vector():
    def native(x, weight, bias, groups, eps):
        y, mean, rstd = torch.native_group_norm(x, weight, bias, *x.shape, groups, eps)
        return y, mean.flatten(), rstd

    assert outputs(normcheck.check(native, "group_norm", suite="group_norm/f32/2x6x5/groups=3")) == {
        "y",
        "mean",
        "rstd",
    }


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


@pytest.mark.parametrize("shape", [(2, 6), (2, 6, 4, 5), (2, 6, 6, 2, 3)])
def test_judge_takes_any_number_of_spatial_dimensions(shape):
    x, weight = randn(*shape).bfloat16(), randn(6)
    y = functional.group_norm(x.double(), 2, weight.double()).bfloat16()
    assert normcheck.judge("group_norm", x=x, weight=weight, num_groups=2, y=y).ok
    assert not normcheck.judge("group_norm", x=x, weight=weight, num_groups=3, y=y).ok
    last = {"x": x.movedim(1, -1), "y": y.movedim(1, -1), "channels_last": True}
    assert normcheck.judge("group_norm", weight=weight, groups=2, **last).ok


def test_judge_takes_weights_that_are_shaped_for_broadcasting():
    x, scale, shift = randn(2, 3, 4, 8), randn(2, 1, 1, 8), randn(2, 8)
    y = functional.layer_norm(x, (8,), eps=1e-6) * (1 + scale) + shift[:, None, None]
    assert normcheck.judge("modulated_norm", x=x, scale=scale, shift=shift, y=y).ok


def test_a_dump_is_judged_once_its_outputs_are_added(command):
    suite = command.suite("group_norm/f32/2x6x5/groups=3", "group_norm_backward/f32/2x6x5/groups=3")
    command("dump", suite, "--format", "npz", "--out", "cases")
    for file in (command.folder / "cases").glob("*.npz"):
        given = {name: torch.tensor(value, requires_grad=True) for name, value in numpy.load(file).items()}
        found = {"y": functional.group_norm(given["x"], 3, given["gamma"], given["beta"])}
        if "dy" in given:
            found["y"].backward(given["dy"])
            found = {f"d{name}": given[name].grad for name in ("x", "gamma", "beta")}
        numpy.savez(file.with_suffix(".out.npz"), **{name: value.detach() for name, value in found.items()})
    command("judge", "cases")
    assert {row["output"] for row in command.rows() if row["verdict"] == "pass"} == {"y", "dx", "dgamma", "dbeta"}


@pytest.mark.parametrize(
    "make",
    [
        lambda cols, group_size=None, eps=1e-6: nn.RMSNorm(group_size or cols, eps),
        lambda cols, affine=False, eps=1e-6: nn.RMSNorm(cols, eps, not affine),
        lambda cols, unit_offset=False: nn.RMSNorm(cols, 1 if unit_offset else 1e-5),
        lambda cols, *, affine=True, eps=1e-6: nn.RMSNorm(cols, eps, affine),
        lambda *sizes, eps=1e-6: nn.RMSNorm(*sizes, eps=eps),
    ],
)
def test_eps_goes_to_its_own_parameter_and_others_keep_their_defaults(make):
    assert passed(normcheck.check(normcheck.module(make, "rms_norm"), dtypes="f32", suite="jit"))


@pytest.mark.parametrize(
    ("make", "missing"),
    [
        (lambda cols, num_heads, eps=1e-6: nn.RMSNorm(cols // num_heads, eps), "num_heads"),
        (lambda config: nn.RMSNorm(config.hidden_size), "hidden_size"),
    ],
)
def test_what_a_module_needs_besides_is_named(make, missing):
    with pytest.raises(normcheck.InputError, match=f"{missing}.*give a lambda"):
        normcheck.module(make, "rms_norm")
