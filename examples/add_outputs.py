"""Stands for a program that runs on hardware that normcheck cannot call.

normcheck dump quick --op rms_norm --dtype f32 --format npz --out inputs
python examples/add_outputs.py inputs
normcheck judge inputs
"""

import json
import sys
from pathlib import Path

import numpy

folder = Path(sys.argv[1])
for case in json.loads((folder / "cases.json").read_text())["cases"]:
    path = folder / case["file"]
    inputs = numpy.load(path)
    x = inputs["x"]
    with numpy.errstate(all="ignore"):
        y = x / numpy.sqrt((x * x).mean(-1, keepdims=True) + case["options"]["eps"]) * inputs["gamma"]
    numpy.savez(path.with_suffix(".out.npz"), y=y)
