"""The layout of the source, which the build enforces, and the header as another project fetches it."""

import json
import shlex
import subprocess

import pytest
from conftest import BUILD, ROOT

LAYERS = ["cases", "judge", "run", "diagnosis", "results", "commands", "frontends"]
OF_REFERENCE = ["formats", "exact", "description", "graph", "language", "passes", "bounds", "execute", "operators"]
FOLDERS = ["support", *(f"reference/{layer}" for layer in OF_REFERENCE), *(f"harness/{layer}" for layer in LAYERS)]


def test_the_harness_has_seven_folders():
    folders = [path for path in (ROOT / "harness").iterdir() if any(path.rglob("*.cpp")) or any(path.rglob("*.h"))]
    assert sorted(path.name for path in folders) == sorted(LAYERS)


def compiler_for(folder):
    """As the build calls it for that folder, without its files."""
    target = "normcheck_cli" if folder.endswith("frontends") else f"normcheck_{folder.split('/')[-1]}"
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    words = shlex.split(next(entry["command"] for entry in entries if f"/{target}.dir/" in entry["command"]))
    return words[: words.index("-o")]


def a_header_of(folder):
    return min((ROOT / folder).rglob("*.h")).relative_to(ROOT)


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_can_include_only_those_before_it(normcheck, folder):
    lines = [f'#if __has_include("{a_header_of(other)}")\n"{other}"\n#endif\n' for other in FOLDERS]
    command = [*compiler_for(folder), "-E", "-P", normcheck.write("probe.cpp", "".join(lines))]
    seen = subprocess.run(command, cwd=normcheck.folder, capture_output=True, text=True, check=True).stdout
    assert [line.strip('"') for line in seen.split()] == FOLDERS[: FOLDERS.index(folder) + 1]


def test_an_include_that_points_up_does_not_compile(normcheck):
    header = a_header_of("harness/run")
    command = [*compiler_for("harness/judge"), "-fsyntax-only", normcheck.write("up.cpp", f'#include "{header}"\n')]
    done = subprocess.run(command, cwd=normcheck.folder, capture_output=True, text=True)
    assert done.returncode != 0
    assert str(header) in done.stderr


def test_no_include_goes_round_the_layers_by_a_relative_path():
    sources = [path for folder in FOLDERS for ending in ("h", "cpp") for path in (ROOT / folder).rglob(f"*.{ending}")]
    assert len(sources) > 100
    assert [path for path in sources if '#include "../' in path.read_text()] == []


FETCHING = """
cmake_minimum_required(VERSION 3.25)
project(mine C)
macro(find_package)
  message(FATAL_ERROR "it needs the package ${ARGV0}")
endmacro()
function(find_library)
  message(FATAL_ERROR "it needs the library ${ARGV1}")
endfunction()
include(FetchContent)
FetchContent_Declare(normcheck SOURCE_DIR ${CHECKOUT})
FetchContent_MakeAvailable(normcheck)
add_library(mine MODULE ${CHECKOUT}/examples/my_rms_norm.c)
target_link_libraries(mine PRIVATE normcheck::header m)
"""


def test_fetch_content_gives_the_header_with_no_other_package(normcheck):
    normcheck.write("CMakeLists.txt", FETCHING)
    for arguments in (["-S", ".", "-B", "mine", "-G", "Ninja", f"-DCHECKOUT={ROOT}"], ["--build", "mine"]):
        subprocess.run(["cmake", *arguments], cwd=normcheck.folder, check=True)
    assert "PASSED" in normcheck("run", "rms_norm/f32/2x8", "--impl", "mine/libmine.so")
