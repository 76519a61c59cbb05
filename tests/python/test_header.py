"""Python's copy of normcheck.h is held to what a C compiler makes of the real one."""

import ctypes
import re
import subprocess

import pytest
from conftest import ROOT

from normcheck import _header

INCLUDE = ROOT / "impls/include"
SOURCE = re.sub(r"/\*.*?\*/", "", (INCLUDE / "normcheck.h").read_text(), flags=re.DOTALL)
STRUCTS = dict(re.findall(r"typedef struct nc_(\w+) \{(.*?)\}", SOURCE, flags=re.DOTALL))


def values_in_c(command, expressions):
    lines = "".join(f'printf("%ld\\n", (long)({expression}));\n' for expression in expressions)
    source = command.write("probe.c", f"#include <normcheck.h>\n#include <stdio.h>\nint main(void) {{\n{lines}}}\n")
    subprocess.run(["cc", f"-I{INCLUDE}", source, "-o", "probe"], cwd=command.folder, check=True)
    return dict(zip(expressions, map(int, subprocess.check_output([command.folder / "probe"]).split()), strict=True))


@pytest.mark.parametrize("name", ["tensor", "option", "call", "kernel", "library"])
def test_a_struct_has_the_same_fields_sizes_and_offsets(command, name):
    struct = getattr(_header, name.capitalize())
    # By name too, since a new field may fit into what was padding.
    fields = [pointer or plain for pointer, plain in re.findall(r"\(\*(\w+)\)|(\w+);", STRUCTS[name])]
    assert [field for field, _ in struct._fields_] == fields
    ours = {f"sizeof(nc_{name})": ctypes.sizeof(struct)}
    for field in fields:
        ours[f"offsetof(nc_{name}, {field})"] = getattr(struct, field).offset
        ours[f"sizeof(((nc_{name}*)0)->{field})"] = getattr(struct, field).size
    assert ours == values_in_c(command, ours)


def test_the_constants_are_the_same(command):
    ours = {f"NC_{name}": getattr(_header, name) for name in ("ABI_VERSION", "OK", "UNSUPPORTED", "ERROR")}
    ours |= {f"NC_{name.upper()}": value for name, value in _header.DEVICES.items()}
    assert ours == values_in_c(command, ours)
