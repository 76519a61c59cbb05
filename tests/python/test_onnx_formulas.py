"""ONNX graphs that are none of the built-in operators. Those that PyTorch exports are in test_onnx.py."""

import copy
import json
import re
import shlex

import pytest

import normcheck

numpy = pytest.importorskip("numpy")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

from onnx_node_cases import node_cases  # noqa: E402

from normcheck._onnx import kernels_of  # noqa: E402


@pytest.fixture
def saved(tmp_path):
    def save(text, opset=21, **initializers):
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "mine": 1]> model {text}')
        model.graph.initializer.extend(onnx.numpy_helper.from_array(one, name) for name, one in initializers.items())
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


def checked(path):
    return normcheck.check(kernels_of(path)[0], suite="jit")


def shapes_in(report):
    return {tuple(map(int, row["case"].split("/")[2].split("x"))) for row in report.rows if row["verdict"] == "pass"}


def test_sizes_that_the_graph_works_out_hold_for_all_dimensions(saved):
    path = saved("""(float[batch, 4, len] x) => (float[batch, ?] y, float[] z) {
        sizes = Shape(x)
        first = Constant<value = int64[1] {0}>()
        last = Constant<value = int64[1] {2}>()
        length = Gather(sizes, last)
        twice = Mul(length, last)
        batch = Gather(sizes, first)
        shape = Concat<axis = 0>(batch, last, twice)
        pairs = Reshape(x, shape)
        y = ReduceMax<keepdims = 0>(pairs, last)
        count = Cast<to = 1>(twice)
        z = Div(pairs, count)
    }""")
    x = numpy.arange(24, dtype="f4").reshape(2, 4, 3)
    expected = numpy.array([[5, 11], [17, 23]], "f4"), x.reshape(2, 2, 6) / 6
    assert normcheck.match(expected, normcheck.formula(path), x).ok
    report = checked(path)
    assert report.ok, report
    assert max(shape[0] for shape in shapes_in(report)) > 1000 < max(shape[2] for shape in shapes_in(report))


@pytest.mark.parametrize("x", ["float[n, 16] x", "float[16, 16] x", "float[16] x"])
def test_initializers_keep_their_values(saved, x):
    weight, bias = numpy.arange(256, dtype="f4").reshape(16, 16), numpy.arange(16, dtype="f4")
    path = saved(f"({x}) => (float[] y) {{ h = MatMul(x, w)  y = Add(h, b) }}", w=weight, b=bias)
    assert checked(path).ok
    ones = numpy.ones([16] * (1 + x.count(",")), "f4")
    assert normcheck.match(ones @ weight + bias, normcheck.formula(path), ones).ok
    assert not normcheck.match(ones @ weight.T + bias, normcheck.formula(path), ones).ok


def test_a_cast_says_where_a_kernel_may_round(saved):
    x = numpy.random.default_rng(0).normal(size=(4, 50)).astype("f4")
    rounded = x.astype("f2").astype("f4") * x
    for to, is_allowed in ((onnx.TensorProto.FLOAT16, True), (onnx.TensorProto.FLOAT, False)):
        path = saved(f"(float[n, m] x) => (float[n, m] y) {{ h = Cast<to={to}>(x)  g = Cast<to=1>(h)  y = Mul(g, x) }}")
        assert normcheck.match(rounded, normcheck.formula(path), x).ok == is_allowed
        assert normcheck.match(x * x, normcheck.formula(path), x).ok


@pytest.mark.parametrize(("to", "most"), [(17, 448), (18, 240), (19, 57344), (20, 57344)])
def test_a_cast_to_fp8_saturates_unless_it_is_told_not_to(saved, to, most):
    def passes(how, y):
        path = saved(f"(float[n] x) => (float[n] y) {{ h = Cast<to={to}{how}>(x)  y = Cast<to=1>(h) }}")
        return normcheck.match(numpy.float32(y), normcheck.formula(path), numpy.float32([1e6, -1e6, 2.01])).ok

    assert passes("", [most, -most, 2])
    assert not passes("", [most / 2, -most, 2])
    assert not passes(", saturate=0", [most, -most, 2])


@pytest.mark.parametrize(
    ("node", "function"),
    [
        ("Add<broadcast=1, axis=1>", lambda x, b: x + b[:, None]),
        ("Sub<broadcast=1, axis=0>", lambda x, b: x - b[:, None, None]),
        ("Mul<broadcast=1>", lambda x, b: x * b),
        ("Div<broadcast=1, axis=1>", lambda x, b: x / b[:, None]),
        ("PRelu", lambda x, b: numpy.where(x < 0, x * b[:, None], x)),
    ],
)
def test_in_opset_6_an_axis_says_where_an_operand_lies(saved, node, function):
    op = normcheck.formula(
        saved(f"(float[3, 3, 3] x, float[3] b) => (float[3, 3, 3] y) {{ y = {node}(x, b) }}", opset=6)
    )
    x, b = numpy.arange(-20, 7, dtype="f4").reshape(3, 3, 3), numpy.float32([2, 4, 8])
    assert normcheck.match(function(x, b), op, x, b).ok


def test_functions_are_inlined_with_the_defaults_of_their_attributes(saved):
    path = saved(
        """(float[n] x) => (float[n] y) { y = mine.Leaky(x) }
        <domain: "mine", opset_import: ["": 14]> Leaky (a) => (b) { b = LeakyRelu(a) }""",
        opset=14,
    )
    assert normcheck.match(numpy.array([-1, 3], "f4"), normcheck.formula(path), numpy.array([-100, 3], "f4")).ok


def test_an_old_node_keeps_its_axes_when_it_is_inlined(saved):
    path = saved("(float[n, m] x) => (float[] y) { y = ReduceL2<axes = [1]>(x) }", opset=13)
    x = numpy.array([[3, 4], [5, 12]], "f4")
    assert normcheck.match(numpy.array([[5], [13]], "f4"), normcheck.formula(path), x).ok


@pytest.mark.parametrize(
    "nodes",
    [
        "p = Softmax(x)  lost = IsNaN(p)  y = Where(lost, x, p)",
        'amounts = Constant<value = int64[4] {0, 3, 0, 1}>()  y = Pad<mode = "reflect">(x, amounts)',
    ],
    ids=["a_guard_against_nan_leaves_it_decided", "a_reflection_gets_no_row_that_is_too_short"],
)
def test_the_sweep_passes(saved, nodes):
    report = checked(saved(f"(float[n, m] x) => (float[] y) {{ {nodes} }}"))
    assert report.ok, report
    assert {row["verdict"] for row in report.rows if row["inputs"] == "offset=3"} <= {"pass", "unsupported"}


def test_names_that_a_formula_cannot_have_and_batches_with_two_names_do_no_harm(saved):
    path = saved('(float[a, m] "in", float[b, m] "0") => (float[] "shape") { "shape" = Sub("in", "0") }')
    model = onnx.load(path)
    for one in model.graph.input:
        one.type.tensor_type.shape.dim[1].dim_param = "2*seed"
    onnx.save(model, path)
    assert checked(path).ok


@pytest.mark.parametrize("node", ["Relu", "LogSoftmax"])
def test_a_size_of_0_is_fixed_and_one_of_minus_1_is_not(saved, node):
    assert len(shapes_in(checked(saved(f"(float[-1, 8] x) => (float[] y) {{ y = {node}(x) }}")))) > 1
    with pytest.raises(normcheck.InputError, match="input x has a fixed size of 0"):
        kernels_of(saved(f"(float[0, 8] x) => (float[] y) {{ y = {node}(x) }}"))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("[pick] y = Hardmax(x)", "Hardmax node pick: a formula does not have Hardmax"),
        ("y = Bernoulli(x)", "Bernoulli node for y: a formula does not have RandomUniformLike"),
        ("y = mine.Unknown(x)", "Unknown node for y: a formula does not have the operators of mine"),
        ("[bend] y = Reshape(x, k)", "Reshape node bend: its operand k must be a constant"),
        ("h, y = MaxPool<kernel_shape = [2]>(x)", "MaxPool node for h: a formula does not have its result y"),
        ("[wide] y = MaxPool<kernel_shape = [9]>(x)", "MaxPool node wide: .*window of 9 does not fit"),
        ("[mixed] y = Add(x, k)", "Add node mixed is not valid"),
    ],
)
def test_a_node_that_cannot_be_translated_is_named(saved, nodes, message):
    with pytest.raises(normcheck.InputError, match=message):
        kernels_of(saved(f"(float[n, 3, 4] x, int64[2] k) => (float[] y) {{ {nodes} }}"))


@pytest.mark.skipif(not onnxruntime.__version__.startswith("1.24."), reason="needs the sigmoid of ONNX Runtime 1.24")
def test_a_failure_can_be_replayed_and_reported(saved, command):
    text = "(float[n, 4] x) => (float[n, 4] y) { h = Mul(x, w)  [gate] y = Sigmoid(h) }"
    path = saved(text, w=numpy.array([1, 2, 3, 4], "f4"))
    output = command("run", "jit", "--impl", path, "--jobs", 1, status=1)
    assert {"pass", "fail"} <= {row["verdict"] for row in command.rows()}
    (formula,) = json.loads((command.folder / "out/run.json").read_text())["formulas"].values()
    assert "# Sigmoid node gate" in formula
    command("report", "out", "--out", "report")
    (command.folder / "out").rename(command.folder / "elsewhere")
    line = next(line for line in output.splitlines() if "normcheck replay" in line)
    assert "y: fail" in command(*shlex.split(line)[1:], status=1)


# The start of the names of the onnx package's own cases, for each rule that is more than a change of spelling.
_OPERATORS = """
argmax_(?!.*example) attention_4d(_causal|_gqa|_attn_mask_bool)?$ averagepool_(1d|2d_(same|pads|dil|ceil$)) basic_conv
batchnorm_[a-z]*$ clip(_default_m..)?$ concat_2d conv_with convtranspose cumsum_1d_int32 dequantizelinear(_axis)?$
einsum elu expand flatten gather_(0|1|2d|neg|elements) gelu gemm global group_norm hardsigmoid instancenorm isinf
l1norm layer_normalization_3d logsoftmax_axis max_example maxpool_2d_(same|pads|ceil|dil) mean_ex
mod_mixed_sign_(float32|int64) nllloss_NCd1_ pow_bcast quantizelinear(_axis)?$ (constant|edge|reflect|wrap)_pad
reduce_(l2|prod|mean|log_sum_exp)_.*random reshape_(neg|zero|red) rms_normalization_3d rotary_embedding$ sce_mean$
slice(?!_start_out) softplus split_(equal|variable|2d) squeeze tile transpose_def tri[lu](_neg|_pos)?$ unsqueeze
gathernd_example_(int|float)32$ prelu negative_pad
"""


def test_the_onnx_packages_own_cases_match(tmp_path):
    chosen = re.compile("|".join(_OPERATORS.split()))
    cases = {name: case for name, case in node_cases().items() if chosen.match(name)}
    failures = {}
    for name, case in cases.items():
        model, given = copy.deepcopy(case.model), []
        inputs, outputs = (list(map(numpy.asarray, side)) for side in (case.inputs, case.outputs))
        if inputs[0].dtype == numpy.float64:
            continue
        for i, (declared, one) in enumerate(zip(model.graph.input, inputs, strict=True)):
            if i > 0 and (one.dtype.kind == "i" or "_pad" in name):  # such as axes, which are constants in use
                model.graph.initializer.append(onnx.numpy_helper.from_array(one, declared.name))
            else:
                given.append(one)
        onnx.save(model, tmp_path / "case.onnx")
        if 0 in (inputs[0].size, outputs[0].size):
            cause = "output y has no elements" if inputs[0].size else "input a has a fixed size of 0"
            with pytest.raises(normcheck.InputError, match=cause):
                normcheck.formula(tmp_path / "case.onnx")
        elif not (report := normcheck.match(outputs, normcheck.formula(tmp_path / "case.onnx"), *given)):
            failures[name] = report
    assert len(cases) > 150
    assert not failures
