"""References that read values, loop over sequences, sort, scatter and unpack bits."""

import inspect
import pickle

import pytest
from tracer_testing import verdicts

import normcheck

torch = pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = pytest.mark.usefixtures("seeded_torch")


def segment_sums(x, cu):
    return torch.stack([x[start:end].sum(0) for start, end in zip(cu.tolist(), cu[1:].tolist(), strict=False)])


def segments_by_index(x, cu):
    owners = torch.repeat_interleave(torch.arange(len(cu) - 1), cu.diff())
    return torch.zeros(len(cu) - 1, x.shape[1]).index_add(0, owners, x)


def segments_up_to_40(x, cu):
    return torch.stack([part[:40].sum(0) for part in x.split(cu.diff().tolist())])


@pytest.fixture(scope="module")
def segments():
    return normcheck.formula(segment_sums, x="tokens dim", cu="seqs+1: offsets(tokens)", dtypes="f32")


def bytes_of(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


CALLS = {
    "tolist": lambda: (segment_sums, torch.randn(9, 4), torch.tensor([0, 2, 2, 9])),
    "item": lambda: (lambda x, n: x[: n.item()].softmax(0), torch.randn(9), torch.tensor(5)),
    "float_item": lambda: (lambda x: x / x.abs().max().item(), torch.randn(9)),
    "mask": lambda: (lambda x: x[x > 0].log(), torch.randn(4, 9)),
    "nonzero": lambda: (lambda x, ids: x[(ids == 1).nonzero()[:, 0]] * 3, torch.randn(6, 3), torch.arange(6) % 2),
    "empty": lambda: (lambda x: x[:0].sum(0) + torch.cat([x[:0], x]), torch.randn(4, 3)),
    "sort": lambda: (lambda x: x.softmax(-1).sort(descending=True).values.cumsum(-1), torch.randn(4, 9)),
    "scatter": lambda: (lambda x: torch.zeros(4, 9).scatter(1, *x.topk(3)[::-1]), torch.randn(4, 9)),
    "index_add": lambda: (segments_by_index, torch.randn(9, 4), torch.tensor([0, 2, 2, 9])),
    "index_put": lambda: (lambda x, i: x.index_put((i,), x[:3], True), torch.randn(6, 4), torch.tensor([5, 5, 0])),
    "bits": lambda: (lambda b: ((b >> 4 ^ b & 7 | 1) << 1) * 0.3, bytes_of(4, 8)),
    "view": lambda: (lambda b: (b & 0x7E).view(torch.float8_e4m3fn).float().sum(-1), bytes_of(4, 8)),
    "view_wider": lambda: (lambda b: (b.view(torch.int32) >> 9) * 0.3, bytes_of(4, 8)),
    "exponent": lambda: (lambda x: (x.view(torch.int32) & 0x7F800000).view(torch.float32), torch.randn(4, 8)),
    "solve": lambda: (
        lambda a, b: torch.linalg.solve_triangular(a, b, upper=False, unitriangular=True),
        torch.randn(2, 16, 16) / 8,
        torch.randn(2, 16, 5),
    ),
    "pool": lambda: (lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2), torch.randn(1, 2, 6, 6)),
}


@pytest.mark.parametrize("name", CALLS)
def test_its_own_result_passes_and_one_changed_element_fails(name):
    function, *arguments = CALLS[name]()
    got = function(*arguments).contiguous()
    assert normcheck.match(got, function, *arguments).ok
    got.view(-1)[got.abs().argmax()] *= 1.001
    assert verdicts(normcheck.match(got, function, *arguments)) == {"fail"}


def test_an_empty_result_is_named_with_its_own_type_and_shape():
    a, b = torch.randn(0, 3), torch.randn(3, 4)
    assert str(normcheck.match(a @ b, torch.mm, a, b)).startswith("y (f32, 0x4) matches")


def test_near_ties_may_come_in_any_order_if_values_and_indices_agree():
    def top(x):
        return x.exp().topk(2)

    x = torch.tensor([[1.0, 3.0, 3.0000002, 2.0, 3.0]])
    for order in ([2, 1], [1, 2], [4, 1]):
        ids = torch.tensor([order])
        assert normcheck.match((x.exp().gather(1, ids), ids), top, x).ok
    values = top(x).values
    for order in ([1, 1], [2, 3]):
        assert "fail" in verdicts(normcheck.match((values, torch.tensor([order])), top, x))


def test_what_is_gathered_must_follow_the_kernels_own_order():
    def routed(x, w):
        ids = x.topk(1).indices
        return w.gather(1, ids), ids

    x, w = torch.tensor([[2.0, 2.0, 0.0]]), torch.tensor([[10.0, 20.0, 30.0]])
    for place, weight, is_right in [(0, 10.0, True), (1, 20.0, True), (1, 10.0, False), (0, 15.0, False)]:
        assert normcheck.match((torch.tensor([[weight]]), torch.tensor([[place]])), routed, x, w).ok == is_right


def top_p(x):
    values, order = x.sort()
    is_cut = values.softmax(-1).cumsum(-1) <= 1 - 0.8
    return x.masked_fill(is_cut.scatter(1, order, is_cut), -torch.inf).softmax(-1)


def test_a_mask_of_minus_infinity_that_is_in_doubt_raises_no_alarm():
    at_the_cut, across_it = torch.zeros(1, 5), torch.zeros(1, 7)
    assert "fail" not in verdicts(normcheck.match(top_p(at_the_cut), top_p, at_the_cut))
    assert normcheck.match(top_p(across_it), top_p, across_it).ok
    clear = torch.randn(4, 50)
    assert normcheck.match(top_p(clear), top_p, clear).ok
    assert verdicts(normcheck.match(clear.softmax(-1), top_p, clear)) == {"fail"}


def test_only_the_sizes_that_the_code_ties_together_are():
    def grouped(q, k, cu):
        scores = [q[:, head] @ k[: cu[-1], head // (q.shape[1] // k.shape[1])].T for head in range(q.shape[1])]
        return torch.stack(scores).sum(-1)

    op = normcheck.formula(grouped, q="rows heads dim", k="keys groups dim", cu="seqs+1: offsets(keys)", dtypes="f32")
    assert 'where = ["heads%groups==0"]' in op.text


def test_a_branch_admits_its_other_side_only_near_a_tie():
    def clipped(x):
        return x * 2 if x.sum() > 0 else x * 3

    clear, tied = torch.tensor([1.0, 0.3, -1.0]), torch.tensor([0.1, 0.2, -0.3])
    assert [normcheck.match(clear * k, clipped, clear).ok for k in (2, 3)] == [True, False]
    assert [normcheck.match(tied * k, clipped, tied).ok for k in (2, 3, 2.5)] == [True, True, False]


def test_a_scan_of_4096_steps_is_judged_to_its_end():
    def scan(x, decay):
        h, states = torch.zeros(x.shape[1]), []
        for step in range(len(x)):
            h = decay[step] * h + x[step]
            states.append(h)
        return torch.stack(states)

    x, decay = torch.randn(4096, 8), torch.rand(4096, 8)
    got = scan(x, decay)
    assert normcheck.match(got, scan, x, decay).ok
    got[-1, 3] += 1e-3
    assert "1 of 32768 elements is wrong" in str(normcheck.match(got, scan, x, decay))


def test_a_recorded_formula_has_gradients(segments):
    assert normcheck.check(segments_by_index, segments, suite="jit", backward=True).ok
    report = normcheck.check(
        lambda x, cu: segments_by_index(x.detach() / 2 + x / 2, cu), segments, suite="jit", backward=True
    )
    assert {row["output"] for row in report.rows if row["verdict"] == "fail"} == {"dx"}


def test_a_recorded_formula_judges_tensors_in_hand(segments):
    x, cu = torch.randn(50, 3), torch.tensor([0, 45, 50])
    for op in (segments, pickle.loads(pickle.dumps(segments))):
        assert normcheck.match(segments_by_index(x, cu), op, x, cu).ok
        assert verdicts(normcheck.judge(op, x=x, cu=cu, y=segments_up_to_40(x, cu))) == {"fail"}


def test_an_isolated_kernel_gets_the_same_verdicts(segments):
    here, apart = (normcheck.check(segments_up_to_40, segments, suite="jit", isolate=one) for one in (False, True))
    assert [(row["case"], row["verdict"]) for row in here.rows] == [(row["case"], row["verdict"]) for row in apart.rows]
    assert verdicts(here) >= {"pass", "fail"}


def test_a_recorded_formula_is_not_saved_as_if_it_held_for_all_cases(segments, tmp_path):
    with pytest.raises(normcheck.InputError, match="recorded"):
        segments.save(tmp_path / "segments.toml")


SEGMENTS_IN_C = """
#include <normcheck.h>
static nc_status run(const nc_call* call, void* state) {
  const nc_tensor *x = nc_find_tensor(call, "x"), *y = nc_find_tensor(call, "y");
  const int64_t* cu = nc_find_tensor(call, "cu")->data;
  (void)state;
  for (int64_t i = 0; i < y->shape[0]; ++i) {
    for (int64_t j = 0; j < y->shape[1]; ++j) {
      float sum = 0;
      for (int64_t t = cu[i]; t < cu[i + 1] && t < cu[i] + MOST; ++t) sum += ((float*)x->data)[t * x->strides[0] + j];
      ((float*)y->data)[i * y->strides[0] + j] = sum;
    }
  }
  return NC_OK;
}
const nc_library* normcheck_library(void) {
  static const nc_kernel kernels[] = {{.size = sizeof(nc_kernel), .op = "segment_sums", .run = run}};
  static const nc_library library = {sizeof library, NC_ABI_VERSION, "segments", "1.0", kernels, 1};
  return &library;
}
"""


def test_a_saved_run_replays_each_failure_with_no_python(segments, command, monkeypatch):
    report = normcheck.check(segments_up_to_40, segments, suite="jit")
    report.save(command.folder / "out")
    monkeypatch.setenv("NORMCHECK_PYTHON", "false")
    failed = {row["case"] for row in report.rows if row["verdict"] == "fail"} | {report.failures[0]["smallest"]}
    assert len(failed) > 3
    for most, status in [("40", 1), ("99999", 0)]:
        library = command.compile(command.write("segments.c", SEGMENTS_IN_C.replace("MOST", most)))
        for case in failed:
            command("replay", case, "--from", "out", "--impl", library, status=status)
    unknown = f"{segments.name}/f32/77x5x3/normal/seed=9"
    assert "not recorded" in command("replay", unknown, "--from", "out", "--impl", library, status=2)


def test_the_command_line_has_the_cases_recorded_by_a_kernel_in_python(command):
    source = "\n".join(
        ["import normcheck, torch", *map(inspect.getsource, [segment_sums, segments_by_index, segments_up_to_40])]
    )
    source += """
op = normcheck.formula(segment_sums, x="tokens dim", cu="seqs+1: offsets(tokens)", dtypes="f32")
sound, faulty = (normcheck.kernel(one, op=op) for one in (segments_by_index, segments_up_to_40))
"""
    command.write("mine.py", source)
    command("run", "jit", "--impl", "python:mine.py:sound")
    assert "tokens at least" in command("run", "jit", "--impl", "python:mine.py:faulty", status=1)
    smallest = command.manifest()["failures"][0]["smallest"]
    command("replay", smallest, "--impl", "python:mine.py:faulty", status=1)
