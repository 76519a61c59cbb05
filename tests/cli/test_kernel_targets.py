"""scripts/tables/kernel_targets.py, on made-up times."""

import subprocess
import sys

from conftest import ROOT

HEADER = "impl,op,case,dtype,rows,cols,threads,cache,ns,vs_copy,verdict\n"


def tabulate(tmp_path, text):
    (tmp_path / "speed.csv").write_text(text)
    command = [sys.executable, ROOT / "scripts/tables/kernel_targets.py", tmp_path / "speed.csv"]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def row(impl, rows, ns, verdict="pass", cache="warm"):
    return f"{impl},layer_norm,layer_norm/f32/{rows}x4096,f32,{rows},4096,1,{cache},{ns},{ns / 100},{verdict}\n"


def test_it_counts_a_peers_fastest_warm_time_that_was_judged_right(tmp_path):
    small = row("cpu", 1, 10) + row("torch", 1, 40) + row("torch/aten", 1, 20, "known") + row("onednn", 1, 5, "fail")
    large = row("cpu", 8192, 100) + row("torch", 8192, 50) + row("torch", 8192, 1, cache="cold")
    lines = tabulate(tmp_path, HEADER + small + large + row("cpu/scalar", 8192, 900)).stdout
    assert (
        "| at most 5% behind PyTorch | 0.50 | 1.25 | **missed** in 1 of 2, worst at layer_norm f32 8192×4096 |" in lines
    )
    assert "| at most 5% behind oneDNN |  |  | not measured |" in lines
    assert "| within 1.1× a copy | 1.00 | 1.00 | met in all 1; the best peer has 0.50 at our worst |" in lines
    assert "| 2× the best peer | 0.50 | 1.25 | **missed**, over 2 cases |" in lines
    assert lines.endswith("--- |\n| layer_norm f32 8192×4096 |  | PyTorch | 0.50 | 1.00 |\n")


def test_layers_have_targets_of_their_own_and_are_sized_by_their_shapes(tmp_path):
    def layer(impl, op, shape, ns):
        return f"{impl},{op},{op}/bf16/{shape}/normal/seed=1,bf16,1,1,1,warm,{ns},{ns / 100},pass\n"

    # The second has 2048 x (32 + 8) x 128 elements, a third of what leaves the cache.
    forward = layer("cpu", "qk_norm_rope", "8192x32x128x8", 210) + layer("cpu", "qk_norm_rope", "2048x32x128x8", 900)
    backward = layer("cpu", "glu_backward", "4x64", 10) + layer("torch", "glu_backward", "4x64", 25)
    # Neither is twice as fast as PyTorch, but the first is as fast as a copy.
    for shape, ns in (("5x64", 105), ("6x64", 150)):
        backward += layer("cpu", "glu_backward", shape, ns) + layer("torch", "glu_backward", shape, 1.2 * ns)
    lines = tabulate(tmp_path, HEADER + forward + backward).stdout
    assert "| 2.10 | 2.10 | **missed** in 1 of 1, worst at qk_norm_rope bf16 8192×32×128×8 |" in lines
    assert (
        "| 2× PyTorch, or within 1.1× a copy | 1.20 | 1.20 | **missed** in 1 of 3, worst at glu_backward bf16 6×64 |"
        in lines
    )
    assert "Forward norms" not in lines


def test_it_names_what_another_file_lacks(tmp_path):
    done = tabulate(tmp_path, HEADER.replace("vs_copy,", ""))
    assert done.returncode == 2
    assert "lacks vs_copy" in done.stderr
