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


def takes_lse_back_from_base_2(x):
    t = x * LOG2E
    m = t.amax(-1, keepdim=True)
    return x - (m + (t - m).exp2().sum(-1, keepdim=True).log2()) * math.log(2)


def leaves_out_the_sum(x):
    return x - x.amax(-1, keepdim=True)


KERNELS = [forms_lse, stays_in_base_2, sums_in_base_2, fuses_its_exponents, takes_lse_back_from_base_2]


def logits(offset, rows, cols):
    return offset + torch.randn(rows, cols, generator=torch.Generator().manual_seed(1))


# A rounding is largest for its value just above a power of two, where the last two put x log2(e) and x.
@pytest.mark.parametrize("offset", [0, 100, 2**15 / LOG2E + 9, -(2**20) - 9])
@pytest.mark.parametrize("cols", [2, 33, 4096])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_usual_ways_pass(kernel, cols, offset):
    x = logits(offset, 512, cols)
    assert normcheck.judge("log_softmax", x=x, y=kernel(x)).ok


@pytest.mark.parametrize("cols", [33, 4096])
@pytest.mark.parametrize("kernel", KERNELS)
def test_they_pass_where_a_rounding_of_the_maximum_is_half_a_logit(kernel, cols):
    x = logits(-1e7, 512, cols)
    assert normcheck.judge("log_softmax", x=x, y=kernel(x)).ok


@pytest.mark.parametrize("cols", [33, 4096])
def test_there_a_kernel_without_the_sum_still_fails(cols):
    x = logits(-1e7, 512, cols)
    assert normcheck.judge("log_softmax", x=x, y=leaves_out_the_sum(x)).failures


# The logarithm of that sum is at most log(2), and a sound kernel loses all of it. So a pass would say nothing.
def test_there_two_columns_cannot_tell_that_kernel_from_a_sound_one():
    x = logits(-1e7, 512, 2)
    exact = x.double().log_softmax(-1)
    assert (leaves_out_the_sum(x) - exact).abs().max() <= (fuses_its_exponents(x) - exact).abs().max()
    assert not normcheck.judge("log_softmax", x=x, y=leaves_out_the_sum(x)).ok


@pytest.mark.parametrize("kernel", KERNELS)
def test_there_two_columns_are_undecided_until_the_contract_rules_those_roundings_out(kernel):
    x = logits(-1e7, 512, 2)
    (row,) = normcheck.judge("log_softmax", x=x, y=kernel(x)).rows
    assert (row["verdict"], row["cause"]) == ("undecided", "bound too wide")
    assert row["score"] <= 1
    assert normcheck.judge("log_softmax", x=x, y=x.log_softmax(-1), contract="lse_formed=false").ok
    assert normcheck.judge("log_softmax", x=x, y=kernel(x), contract="lse_formed=false").failures


def attention(x, v):
    return x.softmax(-1) @ v


# One logit dominates, so that all errors of a quotient e / sum(e) would cancel.
@pytest.mark.parametrize("offset", [100, 2**15 / LOG2E + 9, -(2**15) - 99])
@pytest.mark.parametrize("cols", [2, 33, 1000])
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_softmax_may_be_their_exponential(kernel, cols, offset):
    x = offset + 8 * logits(0, 512, cols)
    v = logits(0, cols, 16)
    p = kernel(x).exp()
    assert normcheck.judge("softmax", x=x, y=p).ok
    assert normcheck.match(p @ v, attention, x, v).ok


def test_but_not_under_a_contract_that_rules_it_out():
    x = 3e4 + 8 * logits(0, 512, 33)
    assert normcheck.judge("softmax", x=x, y=forms_lse(x).exp(), contract="lse_formed=false").failures
    assert normcheck.judge("softmax", x=x, y=x.softmax(-1), contract="lse_formed=false").ok


def test_the_bound_is_three_roundings_of_the_maximum():
    x = logits(-3e4, 5, 33)
    rounding = 3e4 * 2**-24
    assert normcheck.judge("log_softmax", x=x, y=x.log_softmax(-1) + 2.9 * rounding).ok
    assert not normcheck.judge("log_softmax", x=x, y=x.log_softmax(-1) + 3.1 * rounding).ok
