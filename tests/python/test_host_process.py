"""normcheck is a guest in the caller's process. It must neither end it, nor fill it, nor keep it from being stopped."""

import gc
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import normcheck

torch = pytest.importorskip("torch")
F = torch.nn.functional

PRELUDE = "import normcheck, signal, sys, torch\nimport torch.nn.functional as F\n"


def freed(*shape):
    tensor = torch.randn(shape)
    tensor.untyped_storage().resize_(0)
    return tensor


def test_a_tensor_whose_storage_was_freed_is_refused():
    """In another process, since the fault was a segfault."""
    script = f"""{PRELUDE}
from test_host_process import freed
x, layer = torch.randn(512, 512), torch.nn.Linear(512, 512)
layer.weight.untyped_storage().resize_(0)
gone = freed(512, 512)
for call in [
    lambda: normcheck.match(x, F.silu, gone),
    lambda: normcheck.match(x + 1, lambda x: x + gone, x),
    lambda: normcheck.match(gone, F.silu, x),
    lambda: normcheck.match(x + 1, layer, x),
    lambda: normcheck.judge("rms_norm", x=gone, y=x),
    lambda: normcheck.formula(layer, example=(x,)),
    lambda: normcheck.formula(F.silu, example=(gone,)),
    lambda: normcheck.formula(lambda x, small=freed(8): x + small, x="rows 8"),
    lambda: normcheck.check(layer, op=normcheck.formula(torch.nn.Linear(512, 512), example=(x,))),
]:
    try:
        call()
    except normcheck.InputError as error:
        print(error)
report = normcheck.check(lambda x: freed(*x.shape), op="rms_norm", suite="rms_norm/f32/64x512/normal")
print(report.failures[0]["cause"])
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ["storage was freed" in line for line in done.stdout.splitlines()] == [True] * 10


def test_a_tensor_without_plain_values_is_refused():
    x = torch.randn(4, 8)
    with torch._subclasses.FakeTensorMode() as mode:
        fake = mode.from_tensor(x)
    for other, reason in [(x.to_sparse(), "sparse"), (fake, "only stands for a tensor"), (x.to("meta"), "meta")]:
        with pytest.raises(normcheck.InputError, match=reason):
            normcheck.match(x + 1, F.silu, other)


class Judging(torch.utils._python_dispatch.TorchDispatchMode):
    def __init__(self, gain):
        super().__init__()
        self.gain, self.verdicts = gain, {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.verdicts[str(func)] = normcheck.match(result * self.gain, func, *args, **(kwargs or {})).ok
        return result


@pytest.mark.parametrize("surroundings", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("gain", [1, 1.01])
def test_match_works_from_inside_the_dispatcher(gain, surroundings):
    x, weight = torch.randn(8, 16), torch.randn(16, 4, requires_grad=True)
    with surroundings(), Judging(gain) as mode:
        F.silu(torch.mm(x, weight))
    assert mode.verdicts == {"aten.mm.default": gain == 1, "aten.silu.default": gain == 1}


def test_the_callers_mode_sees_nothing_of_it():
    x = torch.randn(8, 16)
    y = F.silu(x)
    with Judging(1) as mode:
        assert normcheck.match(y, F.silu, x).ok
    assert mode.verdicts == {}


def test_new_shapes_leave_nothing_behind():
    def kilobytes_after(widths):
        for width in widths:
            x = torch.randn(2, width)
            assert normcheck.match(F.silu(x) + width % 2, F.silu, x).ok != width % 2
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4

    start = kilobytes_after(range(400, 500))
    assert kilobytes_after(range(1, 400)) - start < 4 * 400


LONG_CALLS = {
    "match": "x = torch.randn(8192, 8192); y = torch.zeros(8192, 8192); go = lambda: normcheck.match(y, chain, x)",
    "diagnosis": "x = torch.randn(256, 256); y = chain(x) * 1.01; "
    "go = lambda: [str(normcheck.match(y, chain, x)) for _ in range(999)]",
    "check": "op = normcheck.formula(chain, x='n n'); "
    "go = lambda: normcheck.check(torch.clone, op=op, suite=op.name + '/f32/4096/normal')",
}


@pytest.mark.parametrize(("call", "number"), [*((one, signal.SIGINT) for one in LONG_CALLS), ("check", signal.SIGTERM)])
def test_a_signal_is_heard(call, number):
    """Left alone, each of the calls takes minutes."""
    script = f"""{PRELUDE}
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
chain = lambda x: (x @ x).tanh() @ x @ x
normcheck.match(torch.ones(2), F.relu, torch.ones(2))
{LONG_CALLS[call]}
print(flush=True)
try:
    go()
except BaseException as error:
    print(type(error).__name__, flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        time.sleep(2)
        process.send_signal(number)
        try:
            said = process.communicate(timeout=10)[0]
        finally:
            process.kill()
    assert said.strip() == ("KeyboardInterrupt" if number == signal.SIGINT else "SystemExit")
