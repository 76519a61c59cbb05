"""What the tests of the tracer share."""

FEW = {"dtypes": ["f32"], "suite": "jit"}


def verdicts(report):
    return {row["verdict"] for row in report.rows}
