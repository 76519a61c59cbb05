"""watch on small modules, where it is plain which call is wrong."""

import copy
import io
import sys

import pytest
from conftest import ROOT

import normcheck

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.usefixtures("seeded_torch")
BOTH_WAYS = pytest.mark.parametrize("has_twin", [False, True])
sys.path.append(str(ROOT / "tests/cli"))


class Norm(nn.Module):
    def __init__(self, eps=1e-6):
        super().__init__()
        self.weight, self.eps = nn.Parameter(1 + torch.randn(32) / 4), eps

    def forward(self, x):
        return self.weight * (x.float() * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + self.eps)).to(x.dtype)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = Norm(), nn.Linear(32, 48), nn.Linear(48, 32)
        self.act, self.drop = nn.ReLU(inplace=True), nn.Dropout(0.2)

    def forward(self, x):
        y = self.down(self.drop(self.act(self.up(self.norm(x)))))
        y += x
        return F.dropout(y, 0.1, self.training) * 0.5


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 32), nn.Linear(32, 50, bias=False)
        self.layers, self.stats = nn.ModuleList([Block(), Block()]), nn.BatchNorm1d(7)
        self.head.weight = self.embed.weight

    def forward(self, ids):
        x = self.embed(ids)
        for layer in self.layers:
            x = layer(x)
        return self.head(self.stats(x))


class BackEnd(torch.utils._python_dispatch.TorchDispatchMode):
    """It changes one call of one operator."""

    def __init__(self, op, change, number=1):
        super().__init__()
        self.op, self.change, self.left = op, change, number

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.left -= func is self.op
        return self.change(result) if func is self.op and self.left == 0 else result


@pytest.fixture
def pair(seeded_torch):
    return (model := Net()), copy.deepcopy(model)


def step(model):
    y = model(torch.arange(21).reshape(3, 7) * 7 % 50)
    y.float().square().mean().backward()
    return y


def watched_step(model, twin, **how):
    with normcheck.watch(model, twin, **how) as watched:
        step(model)
    return watched


def names(watched):
    return [(call.name, call.is_backward) for call in watched.failures]


def assert_all_judged(watched):
    assert watched.ok, watched
    assert not watched.unjudged, watched
    assert any(call.is_backward for call in watched.calls)


@BOTH_WAYS
@pytest.mark.parametrize("autocast", [False, True])
def test_training_passes_and_keeps_every_bit(pair, has_twin, autocast):
    def train(model):
        torch.manual_seed(1)
        optimizer, seen = torch.optim.SGD(model.parameters(), 0.1), []
        for _ in range(2):
            with torch.autocast("cpu", enabled=autocast):
                seen.append(step(model))
            seen += [one.grad.clone() for one in model.parameters()]
            optimizer.step()
            optimizer.zero_grad()
        return [*seen, *model.state_dict().values(), torch.get_rng_state()]

    (model, twin), plain = pair, copy.deepcopy(pair[0])
    before, attributes = copy.deepcopy(twin.state_dict()), [{*vars(one)} for one in model.modules()]
    with normcheck.watch(model, twin if has_twin else None) as watched:
        ours = train(model)
    assert_all_judged(watched)
    assert all(map(torch.equal, ours, train(plain)))
    assert all(map(torch.equal, before.values(), twin.state_dict().values()))
    assert attributes == [{*vars(one)} for one in model.modules()]


def test_only_the_faulty_module_fails_and_its_report_says_where_and_why(pair):
    pair[0].layers[1].norm.eps = 1e-3
    watched = watched_step(*pair)
    assert names(watched) == [("layers.1.norm", False), ("layers.1.norm", True)]
    first = watched.first
    assert not watched.ok
    assert watched.calls[first.number - 1] is first
    assert first.place == f"test_watch.py:{Norm.forward.__code__.co_firstlineno}"
    assert first.wrong > 0.9
    assert first.likely_cause.startswith("the kernel has 0.001 for 1e-06")
    for part in (f"FAIL  call {first.number}: layers.1.norm (Norm) at {first.place}", "elements are wrong", "FAILED"):
        assert part in str(watched)


def test_what_a_module_hands_to_a_child_is_its_own_fault(pair):
    block = pair[0].layers[0].eval()
    pair[1].layers[0].eval()
    block.forward = lambda x: (block.down(block.drop(block.act(block.up(block.norm(x) * 1.001)))) + x) * 0.5
    watched = watched_step(*pair)
    assert watched.first.name == "layers.0"
    assert [row["output"] for row in watched.first.rows if row["verdict"] == "fail"] == ["to_up"]


class Scaled(nn.Module):
    def forward(self, x, scale=1.0, mask=None, **_):
        return x * scale if mask is None else x * scale * mask


class Caller(nn.Module):
    def __init__(self, **handed):
        super().__init__()
        self.child, self.forward = Scaled(), lambda x: self.child(x.sin(), **handed)


@pytest.mark.parametrize(
    ("handed", "is_right"),
    [({"scale": 3.0, "mask": True}, False), ({"scale": 2.0}, False), ({"scale": 2.0, "mask": True, "more": 1}, True)],
)
def test_plain_values_that_a_child_is_handed_count_if_they_matter(handed, is_right):
    mask = {"mask": torch.arange(8) % 2}
    model = Caller(**handed | (mask if "mask" in handed else {}))
    with normcheck.watch(model, Caller(scale=2.0, **mask)) as watched:
        model(torch.randn(4, 8))
    assert names(watched) == [("", False)] * (not is_right)
    assert watched.ok == is_right


@pytest.mark.parametrize("gain", [1, 1.001])
@pytest.mark.parametrize("chunks", [0, 3])
def test_a_module_that_calls_no_children_or_calls_them_in_parts_is_judged_whole(gain, chunks):
    twin = nn.Sequential(nn.Sequential(nn.Linear(32, 48), nn.Tanh()), nn.Linear(48, 8))
    model = copy.deepcopy(twin)
    linear = model[0][0]
    model[0].forward = lambda x: gain * torch.tanh(
        torch.cat([linear(part) for part in x.chunk(chunks)]) if chunks else x @ linear.weight.T + linear.bias
    )
    with normcheck.watch(model, twin) as watched:
        model(torch.randn(9, 32)).sum().backward()
    assert names(watched) == [("0", False), ("0", True)] * (gain != 1)
    assert not watched.unjudged


@pytest.mark.filterwarnings("ignore:Using `torch.compile")
@pytest.mark.parametrize("how", ["wrapped", "in place", "forward"])
def test_a_compiled_module_stays_compiled_and_is_judged_whole(pair, how):
    def backend(graph, _):
        return lambda *inputs: [one * 1.001 for one in graph(*inputs)]

    torch.compiler.reset()
    model, twin = (one.eval() for one in pair)
    if how == "wrapped":
        model.layers[1] = torch.compile(model.layers[1], backend=backend, fullgraph=True)
    elif how == "in place":
        model.layers[1].compile(backend=backend, fullgraph=True)
    else:
        model.layers[1].forward = torch.compile(model.layers[1].forward, backend=backend, fullgraph=True)
    assert names(watched_step(model, twin)) == [("layers.1", False), ("layers.1", True)]
    unseen = watched_step(model, None)
    assert not unseen.ok
    assert "compiled code" in str(unseen)


def test_a_twin_in_another_dtype_or_with_no_weights_takes_those_of_the_model(pair):
    model, twin = pair
    assert_all_judged(watched_step(model, copy.deepcopy(twin).to("meta")))
    assert_all_judged(watched_step(model.bfloat16(), twin))


def test_a_weight_that_was_loaded_wrongly_fails_and_is_named(pair):
    pair[0].layers[0].down.weight.data[3, 5] *= -1
    watched = watched_step(*pair)
    assert watched.first.name == "layers.0.down"
    assert "layers.0.down.weight has other values in the twin" in str(watched)


def test_a_twin_with_other_weights_throughout_gets_one_warning():
    model, twin = (nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8)) for _ in range(2))
    with normcheck.watch(model, twin) as watched:
        model(torch.randn(4, 8))
    assert watched.warnings == ["0.weight has other values in the twin, and its module fails; so it is with 3 more"]


def test_statistics_that_are_updated_wrongly_fail(pair):
    pair[0].stats.momentum = 0.9
    failing = {row["output"] for row in watched_step(*pair).first.rows if row["verdict"] == "fail"}
    assert failing == {"new_running_mean", "new_running_var"}


@pytest.mark.parametrize(("p", "scale", "is_right"), [(0.2, 1.25, True), (0.2, 1, False), (0.6, 1.25, False)])
def test_dropout_may_draw_its_own_mask_but_keeps_its_share_and_its_scale(p, scale, is_right):
    model, generator = nn.Dropout(0.2), torch.Generator().manual_seed(5)
    model.forward = lambda x: x * (torch.rand(x.shape, generator=generator) >= p) * scale
    with normcheck.watch(model, nn.Dropout(0.2)) as watched:
        model(torch.randn(40, 50, requires_grad=True)).sum().backward()
    assert (watched.ok, watched.first is None) == (is_right, is_right)


def test_a_result_that_is_cut_off_from_its_gradient_fails(pair):
    block = pair[0].layers[0]
    block.norm.register_forward_hook(lambda _, __, y: y.detach())
    assert watched_step(*pair).first.name == "layers.0.norm"


class Remembering(nn.Module):
    """It replaces a tensor of the cache, and Python gives the new one the address of the old."""

    def __init__(self, rows):
        super().__init__()
        self.rows, self.gain, self.tries = rows, 2.0, 1

    def forward(self, x, cache):
        keys, elsewhere, address = x[: self.rows] * self.gain, [], id(cache["keys"])
        cache["keys"] = None
        while id(cache["keys"]) != address and len(elsewhere) < self.tries:
            cache["keys"] = keys.clone()
            elsewhere.append(cache["keys"])
        self.addresses = address, id(cache["keys"])
        return x + 1


class Recalling(nn.Module):
    def __init__(self, rows):
        super().__init__()
        self.child = Remembering(rows)

    def forward(self, x, cache):
        earlier = cache["keys"].detach()
        return self.child(x, cache) + earlier.sum(0)


@pytest.mark.parametrize(("rows", "gain", "failing"), [(3, 2.0, []), (4, 2.0, []), (4, 2.1, ["child"])])
def test_a_new_tensor_at_the_address_of_an_old_one_is_no_write_to_it(rows, gain, failing):
    model, twin = Recalling(rows), Recalling(rows)
    model.child.gain, model.child.tries = gain, 1 << 20
    with normcheck.watch(model, twin) as watched:
        model(torch.randn(5, 8), {"keys": torch.randn(3, 8)})
    assert len({*model.child.addresses}) == 1
    assert [call.name for call in watched.failures] == failing, watched
    assert not watched.unjudged


def test_a_kernel_may_overwrite_its_input_unseen(pair):
    norm = pair[0].layers[0].act

    def in_place(x):
        x.detach().numpy().clip(0, out=x.detach().numpy())
        return x

    norm.forward = in_place
    with torch.no_grad(), normcheck.watch(*pair) as watched:
        pair[0](torch.arange(21).reshape(3, 7))
    assert watched.ok, watched
    assert not watched.unjudged


@BOTH_WAYS
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_keep_their_bits_and_raise_no_alarm(pair, has_twin, reentrant):
    model, twin = pair
    for layer in model.layers:
        layer.down.forward = lambda x, own=layer.down.forward: torch.utils.checkpoint.checkpoint(
            own, x, use_reentrant=reentrant
        )
    plain = copy.deepcopy(twin)
    torch.manual_seed(1)
    watched = watched_step(model, twin if has_twin else None)
    torch.manual_seed(1)
    step(plain)
    assert watched.first is None, watched
    assert torch.equal(model.embed.weight.grad, plain.embed.weight.grad)


def test_a_twin_that_branches_on_its_values_is_judged():
    class Experts(nn.Module):
        def __init__(self):
            super().__init__()
            self.gate, self.weights, self.gain = nn.Linear(8, 3), nn.Parameter(torch.randn(3, 8, 8)), 1.0

        def forward(self, x):
            best, y = self.gate(x).softmax(-1).argmax(-1), torch.zeros_like(x)
            for expert in best.unique().tolist():
                y[best == expert] = x[best == expert] @ self.weights[expert] * self.gain
            return y

    model, x = Experts(), torch.randn(20, 8)
    twin = copy.deepcopy(model)
    for model.gain in (1.0, 1.001):
        with normcheck.watch(model, twin) as watched:
            model(x).sum().backward()
        assert names(watched) == [("", False), ("", True)] * (model.gain != 1)
        assert not watched.unjudged


@pytest.mark.parametrize(
    ("op", "name", "is_backward"),
    [
        (torch.ops.aten.rsqrt.default, "layers.1.norm", False),
        (torch.ops.aten.threshold_backward.default, "layers.0.act", True),
    ],
)
def test_with_no_twin_the_wrong_operator_of_a_back_end_is_found(pair, op, name, is_backward):
    with BackEnd(op, lambda y: y * 1.0001, 2), normcheck.watch() as watched:
        step(pair[0])
    assert names(watched) == [(name, is_backward)]
    assert watched.first.op == str(op.overloadpacket)
    assert watched.first.place.startswith("test_watch.py:")


def test_a_known_rounding_of_pytorch_is_a_warning_but_only_with_its_very_bits():
    def run(**how):
        with normcheck.watch(**how) as watched:
            weight = torch.zeros(1, 1, dtype=torch.bfloat16, requires_grad=True)
            F.embedding(torch.zeros(264, dtype=torch.int64), weight).sum().backward()  # 256, for 264
        return watched

    assert run().ok
    assert "of embedding sums its gradient in 16 bits, and is off by up to 3% of" in run().warnings[0]
    assert not run(strict=True).ok
    with BackEnd(torch.ops.aten.embedding_dense_backward.default, lambda y: y + 2):
        assert run().first.op == "aten.embedding_dense_backward"


@pytest.mark.parametrize(
    "code",
    [
        lambda x: F.conv_transpose1d(x, x[0, :, None, :3]),
        lambda x: x.softmax(1),
        lambda x: F.interpolate(x, 31, mode="linear"),
        lambda x: F.interpolate(x[None], (131, 29), mode="bilinear"),
        lambda x: F.interpolate(x.detach()[None], (13, 29), mode="bicubic") * x[0, 0, 0],
        lambda x: x.abs()[..., ::2].rsqrt(),
        lambda x: F.mse_loss(x[0], x[1], reduction="none"),
        lambda x: F.adaptive_avg_pool2d(x, (5, 7)),
    ],
)
def test_common_layers_of_stock_pytorch_raise_no_alarm_in_bf16(code):
    torch.manual_seed(0)
    x = torch.randn(2, 8, 9).bfloat16().requires_grad_()
    with normcheck.watch() as watched:
        (y := code(x)).backward(torch.randn_like(y))
    assert watched.ok, watched


def test_the_sum_that_pytorch_splits_among_threads_in_bf16_is_known():
    x = torch.cat([torch.tensor([65.0]), torch.ones(32767), -torch.ones(32768)]).bfloat16()
    with normcheck.watch() as watched:
        total = x.sum()
    assert [call.verdict for call in watched.calls] == ["pass" if total == 64 else "known"]


def test_a_twin_gets_a_broadcast_gradient_as_the_model_did():
    """PyTorch's BatchNorm has other bits for it."""
    norm, x = nn.BatchNorm2d(16).bfloat16(), (torch.randn(8, 16, 28, 28) + 0.5).bfloat16().requires_grad_()
    with normcheck.watch(norm, reference=copy.deepcopy(norm)) as watched:
        norm(x).sum().backward()
    assert watched.ok, watched


class Cross(nn.Module):
    def forward(self, a, b):
        return torch.linalg.cross(a, b)


def test_a_rounding_that_is_not_on_record_fails_unless_the_twin_has_it_too():
    a, b = torch.tensor([[0, 17, 16], [0, 18, 17]], dtype=torch.bfloat16)  # 17 * 17 - 16 * 18 comes out as 0
    with normcheck.watch() as watched:
        Cross()(a, b)
    assert watched.first.op == "aten.linalg_cross"
    with normcheck.watch(model := Cross(), Cross()) as watched:
        model(a, b)
    assert [call.verdict for call in watched.calls] == ["known"]
    assert watched.warnings[0].startswith("the twin of Cross itself rounds more in 16 bits")


def test_no_rounding_on_record_excuses_an_overflow():
    losses = torch.full((2, 1), -60000.0, dtype=torch.float16)
    with normcheck.watch() as watched:
        assert F.nll_loss(losses, torch.zeros(2, dtype=torch.int64)).isinf()  # the mean is 60000
    assert watched.first.op == "aten.nll_loss_forward"


@torch.library.custom_op("watched::gated", mutates_args=())
def gated(x: torch.Tensor, z: torch.Tensor, gain: float) -> torch.Tensor:
    return x * z.sigmoid() * gain


@pytest.mark.parametrize("key", [gated, torch.ops.watched.gated, torch.ops.watched.gated.default, "watched::gated"])
def test_a_custom_operator_takes_its_formula_from_formulas(key):
    x, z = torch.randn(2, 5, 8)
    with normcheck.watch(formulas={key: lambda x, z, gain: x * z.sigmoid()}) as watched:
        gated(x, z, 1.0)
        gated(x, z, 1.01)
    assert [call.verdict for call in watched.calls] == ["pass", "fail"]


def test_what_cannot_be_judged_is_counted_and_much_of_it_is_not_ok():
    x = torch.randn(5, 8)
    for others, is_ok in ((0, False), (10, False), (40, True)):
        with normcheck.watch() as watched:
            gated(x, x, 1.0)
            for _ in range(others):
                x.exp()
        assert (watched.ok, watched.first) == (is_ok, None)
        assert watched.unjudged == {"watched.gated has no formula; give one in formulas=": 1}
    with normcheck.watch() as idle:
        pass
    assert not idle.ok


def test_memory_that_code_outside_the_dispatcher_has_written_is_in_doubt():
    with normcheck.watch() as watched:
        y = torch.empty(8)
        y.numpy()[:] = 1
        y.exp()
    assert not watched.ok
    assert "outside PyTorch's dispatcher" in str(watched)


def by_state(x, weight):
    return weight * x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)


@BOTH_WAYS
@pytest.mark.parametrize("kind", ["state", "self", "formula"])
def test_a_class_of_modules_takes_its_formula_from_formulas(pair, has_twin, kind):
    formula = {
        "state": lambda: by_state,
        "self": lambda: lambda self, x: by_state(x, self.weight),
        "formula": lambda: normcheck.formula(by_state, x="a b cols", weight="cols", dtypes="f32"),
    }[kind]()
    pair[0].layers[1].norm.eps = pair[1].layers[1].norm.eps = 1e-3
    watched = watched_step(pair[0], pair[1] if has_twin else None, formulas={Norm: formula})
    assert names(watched) == [("layers.1.norm", False), ("layers.1.norm", True)]
    assert not watched.unjudged
    assert "_call_impl" not in vars(Norm)


def test_a_large_call_is_judged_on_a_sample_that_has_its_edges(monkeypatch):
    monkeypatch.setattr("normcheck._watching.judge._MOST_WORK", 1e4)
    x = torch.randn(1000, 1000)

    def spoilt(place, **how):
        back_end = BackEnd(torch.ops.aten.exp.default, lambda y: y.index_put(place, torch.tensor(9e9)))
        with back_end, normcheck.watch(**how) as watched:
            x.exp()
        return watched

    ends = [(torch.tensor(end), torch.tensor(end)) for end in (0, 999)]
    assert not any(spoilt(place).ok for place in ends)
    middle = [(torch.tensor(row), torch.tensor(500)) for row in (300, 500, 700)]
    assert any("on a sample" in str(one) and one.ok for one in map(spoilt, middle))
    assert not any(spoilt(place, sample=False).ok for place in middle)


def test_an_exception_leaves_the_model_as_it_was_and_the_run_incomplete(pair):
    watched = normcheck.watch(*pair)
    with pytest.raises(IndexError), watched:  # noqa: PT012
        step(pair[0])
        pair[0](torch.tensor([[99]]))
    assert "INCOMPLETE" in str(watched)
    assert not any("_call_impl" in vars(one) for one in pair[0].modules())


def test_a_gradient_of_zeros_that_has_no_memory_is_read():
    with normcheck.watch() as watched:
        torch.randn(3, requires_grad=True).sgn().backward(torch.ones(3))
    assert watched.ok


def test_results_that_a_kernel_leaves_as_they_are_raise_no_alarm():
    with normcheck.watch() as watched:
        F.cross_entropy(torch.randn(3, 4), torch.tensor([0, 1, 2]), reduction="none")
        torch.frexp(torch.tensor([3.0, torch.inf]))
    assert watched.first is None, watched


@BOTH_WAYS
@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_nested_tensors_have_no_verdict_and_stop_nothing(has_twin):
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 24, batch_first=True), 2).eval()
    x, mask = torch.randn(2, 9, 16), torch.arange(9) > torch.tensor([[6], [3]])
    with torch.no_grad():
        with normcheck.watch(model, copy.deepcopy(model) if has_twin else None) as watched:
            y = model(x, src_key_padding_mask=mask)
        assert torch.equal(y, model(x, src_key_padding_mask=mask))
    assert (watched.ok, watched.first) == (False, None), watched


def test_a_twin_whose_result_no_operator_writes_is_no_evidence():
    model = nn.Identity()
    model.forward = torch.empty_like
    with normcheck.watch(model, copy.deepcopy(model)) as watched:
        model(torch.randn(3, 4))
    assert watched.unjudged == {"no operator of PyTorch writes its formula's result": 1}


def test_complex_numbers_are_named_as_the_reason_for_no_verdict():
    z = torch.randn(8, dtype=torch.complex64)
    with normcheck.watch() as watched:
        torch.fft.fft(z)
    assert watched.unjudged == {"a formula has no complex numbers": 1}


def test_only_failures_keep_their_tensors(pair):
    watched = watched_step(*pair)
    with pytest.raises(normcheck.InputError, match="only a failing call"):
        watched.calls[0].save("nowhere")


def test_a_terminal_gets_a_progress_bar(pair, monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda _: True})()
    monkeypatch.setattr(sys, "stderr", terminal)
    watched_step(*pair)
    assert "watching |" in terminal.getvalue()


def test_a_failing_call_is_saved_for_the_command_alone(pair, command, monkeypatch):
    pair[0].layers[1].norm.eps = 1e-3
    forward, backward = watched_step(*pair, contract="exp_ulps=3").failures
    monkeypatch.setenv("NORMCHECK_PYTHON", "/nowhere")
    for call, folder in ((forward, "repro"), (backward, "gradient")):
        call.save(command.folder / folder)
        assert "the kernel has 0.001 for 1e-06" in command("judge", folder, status=1)
        assert {row["contract"] for row in command.rows()} == {"exp_ulps=3"}


def test_a_saved_watch_goes_through_compare_and_its_page_shows_each_call(pair, command, tmp_path):
    from browser import Browser

    watched_step(*pair).save(tmp_path / "before")
    pair[0].layers[1].norm.eps = 1e-3
    (watched := watched_step(*pair)).save(tmp_path / "after")
    assert "NO WORSE" in command("compare", "before", "before")
    assert "layers.1.norm/norm/1: fail" in command("compare", "before", "after", status=1)
    assert "only a sweep has known failures" in command("known", "after", status=2)
    assert command("report", "after", "--baseline", "before").startswith("FAILED")
    assert "normcheck replay" not in (tmp_path / "after/summary.md").read_text()
    browser = Browser(tmp_path / "profile")
    try:
        browser.open(tmp_path / "after/report.html")
        assert len(browser.each("#calls .mark")) == len(watched.calls)
        assert len(browser.each("#calls .mark.fail")) == 2
        assert f"call {watched.first.number}: layers.1.norm" in browser.each("#failures article")[0]
    finally:
        browser.close()


def test_bad_arguments_are_refused(pair):
    for arguments, how, cause in (
        ((None, pair[1]), {}, "needs its model"),
        ((step,), {}, "is a torch.nn.Module"),
        ((), {"formulas": {"rms_norm": step}}, "neither an operator"),
        ((), {"contract": "tf33"}, "tf33"),
    ):
        with pytest.raises(normcheck.InputError, match=cause):
            normcheck.watch(*arguments, **how)


@pytest.mark.parametrize("frozen", ["input", "weight", "bias"])
def test_it_pairs_the_gradients_of_an_operator_that_is_asked_for_only_some(frozen):
    norm, x = nn.BatchNorm1d(32), torch.randn(128, 32, requires_grad=True)
    {"input": x, "weight": norm.weight, "bias": norm.bias}[frozen].requires_grad_(False)
    with normcheck.watch() as watched:
        norm(x).backward(torch.randn(128, 32))
    (call,) = (call for call in watched.calls if call.op == "aten.native_batch_norm_backward")
    assert [row["verdict"] for row in call.rows] == ["pass", "pass"], watched
