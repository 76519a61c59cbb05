"""Devices that the core does not know. PyTorch calls its CPU "cpu:0" too, which takes the same way."""

import pytest

import normcheck

torch = pytest.importorskip("torch")
ARGUMENTS = {"op": "rms_norm", "dtypes": "bf16", "suite": "jit", "where": "rows<=8,cols<=64"}


def rms_norm(x, weight, eps):
    return torch.rms_norm(x.float(), weight.shape, weight.float(), eps).to(x.dtype)


@pytest.mark.parametrize("isolate", [False, True])
def test_tensors_go_there_and_back_by_pytorchs_copies(isolate):
    normcheck.assert_correct(rms_norm, **ARGUMENTS, device=torch.device("cpu:0"), backward=True, isolate=isolate)
    report = normcheck.check(lambda x, weight, eps: rms_norm(x, weight.add_(1) - 1, eps), **ARGUMENTS, device="cpu:0")
    assert report.failures[0]["cause"] == "input modified"


def test_each_call_is_waited_for(monkeypatch):
    events = []
    monkeypatch.setattr(torch.cpu, "synchronize", lambda _: events.append("wait"))
    normcheck.check(
        lambda *inputs: events.append("call") or rms_norm(*inputs), "rms_norm", suite="rms_norm/f32/1x8", device="cpu:0"
    )
    assert events == ["call", "wait"] * 2


def test_on_rocm_cuda_is_such_a_device(monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "6.4")
    if torch.cuda.is_available():
        pytest.skip("this machine has a GPU")
    with pytest.raises(normcheck.InputError, match="PyTorch cannot use 'cuda'"):
        normcheck.kernel(rms_norm, "rms_norm", device="cuda")


@pytest.mark.parametrize("device", ["gpu", "meta"])
def test_one_that_cannot_be_used_is_refused_at_once(device):
    with pytest.raises(normcheck.InputError, match=f"PyTorch cannot use '{device}'"):
        normcheck.kernel(rms_norm, "rms_norm", device=device)


def test_cuda_is_the_gpu_that_the_caller_has_chosen(monkeypatch):
    if torch.cuda.is_available():
        pytest.skip("this machine has a GPU")
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    with pytest.raises(normcheck.InputError, match="PyTorch cannot use 'cuda:3'"):
        normcheck.kernel(rms_norm, "rms_norm", device="cuda")


def faulting(x, weight, eps):
    """After a fault on a GPU, each wait for it fails."""

    def fail(_):
        raise RuntimeError("an illegal memory access was encountered")

    if x.shape[1] == 20:
        torch.cpu.synchronize = fail
    return rms_norm(x, weight, eps)


def test_a_fault_on_the_device_is_put_down_to_its_case_alone(command, monkeypatch):
    monkeypatch.setattr(torch.cpu, "synchronize", torch.cpu.synchronize)
    suite = command.folder / command.suite(*(f"rms_norm/f32/2x{cols}" for cols in range(19, 23)))
    report = normcheck.check(faulting, "rms_norm", suite=suite, device="cpu:0", isolate=True)
    assert {row["cols"] for row in report.rows if row["verdict"] == "crash"} == {20}
    with pytest.raises(RuntimeError, match="faulting crashes on rms_norm/f32/2x20/.*illegal memory.*isolate=True"):
        normcheck.check(faulting, "rms_norm", suite=suite, device="cpu:0")
