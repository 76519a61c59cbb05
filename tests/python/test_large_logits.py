"""Logits so far from 0 that one rounding of their maximum shows in a log-softmax."""

import math

import pytest

import normcheck

torch = pytest.importorskip("torch")
LOG2E = 1 / math.log(2)


def forms_lse(x):
    return x - x.logsumexp(-1, keepdim=True)


def stays_in_base_2(x):
    t = x * LOG2E
    m = t.amax(-1, keepdim=True)
    return (t - (m + (t - m).exp2().sum(-1, keepdim=True).log2())) / LOG2E


def sums_in_base_2(x):
    m = x.amax(-1, keepdim=True)
    return x - (m + (x * LOG2E - m * LOG2E).exp2().sum(-1, keepdim=True).log())


def fuses_its_exponents(x):
    m = x.amax(-1, keepdim=True)
    exponents = (x.double() * torch.tensor(LOG2E).double() - (m * LOG2E).double()).float()
    return x - (m + exponents.exp2().sum(-1, keepdim=True).log())


KERNELS = [forms_lse, stays_in_base_2, sums_in_base_2, fuses_its_exponents]


def logits(offset, rows, cols):
    return offset + torch.randn(rows, cols, generator=torch.Generator().manual_seed(1))


# A rounding is largest for its value just above a power of two, where the last two put x log2(e) and x.
@pytest.mark.parametrize("offset", [0, 100, 2**15 / LOG2E + 9, -(2**20) - 9])
@pytest.mark.parametrize("cols", [2, 33, 4096])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_usual_ways_pass(kernel, cols, offset):
    x = logits(offset, 512, cols)
    assert normcheck.judge("log_softmax", x=x, y=kernel(x)).ok


@pytest.mark.parametrize("cols", [2, 33, 4096])
@pytest.mark.parametrize("kernel", KERNELS)
def test_they_pass_where_a_rounding_of_the_maximum_is_half_a_logit(kernel, cols):
    x = logits(-1e7, 512, cols)
    assert normcheck.judge("log_softmax", x=x, y=kernel(x)).ok


def test_the_bound_is_three_roundings_of_the_maximum():
    x = logits(-3e4, 5, 33)
    rounding = 3e4 * 2**-24
    assert normcheck.judge("log_softmax", x=x, y=x.log_softmax(-1) + 2.9 * rounding).ok
    assert not normcheck.judge("log_softmax", x=x, y=x.log_softmax(-1) + 3.1 * rounding).ok
