"""Prints reports/watch.md: pretrained models from Hugging Face with no fault and with planted ones, and the cost.

Given the names of some parts, it prints only those.
"""

import collections
import copy
import ctypes
import functools
import inspect
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from faults import FAULTS, Fault, port

import normcheck

MODELS = {
    "bert": ("sentence-transformers/all-MiniLM-L6-v2", transformers.AutoModel),
    "gpt2": ("distilbert/distilgpt2", transformers.AutoModelForCausalLM),
    "llama": ("HuggingFaceTB/SmolLM2-135M-Instruct", transformers.AutoModelForCausalLM),
    "resnet": ("microsoft/resnet-50", transformers.AutoModelForImageClassification),
}
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
TEXT = " ".join(str(inspect.getdoc(statistics)).split())
LEAST_COSINE = 0.999

SOUND = """## Sound models

Each runs forward and backward on 128 tokens, or on two images. With a twin, its linear layers are a sound port.
"""
PLANTED = f"""
## Planted faults

Each is in one module of a sound port, on 40 tokens or two images. The peers compare each module's result with the
twin's, and then each gradient: by `assert_close` with its own tolerances, and by a cosine of at least {LEAST_COSINE}.
"First" means that the first alarm is at the faulty module, and "elsewhere" that it is at another.
"""
COST = """
## Cost

SmolLM2-135M runs forward on 128 tokens. Memory is the peak beyond a plain pass's, without the twin itself. Targets
stand in brackets.

| Dtype | Twin | Plain, s | Watched, s | Ratio | MB |
| --- | --- | ---: | ---: | ---: | ---: |"""


@functools.lru_cache(2)
def pretrained(kind: str, dtype: str) -> Any:
    return MODELS[kind][1].from_pretrained(MODELS[kind][0], dtype=DTYPES[dtype])


@functools.cache
def inputs_for(kind: str, dtype: str, tokens: int) -> dict[str, Any]:
    if kind == "resnet":
        coarse = torch.randn(2, 3, 28, 28, generator=torch.Generator().manual_seed(0))
        return {"pixel_values": torch.nn.functional.interpolate(coarse, 224, mode="bilinear").to(DTYPES[dtype])}
    texts = [TEXT[400:480], TEXT] if kind == "bert" else [TEXT]
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODELS[kind][0])
    return dict(tokenizer(texts, return_tensors="pt", padding=kind == "bert", truncation=True, max_length=tokens))


def perform(model: Any, inputs: dict[str, Any], run: str) -> None:
    with torch.set_grad_enabled(run == "backward"):
        if run == "generate":
            return model.generate(**inputs, max_new_tokens=3, min_new_tokens=3, do_sample=False)
        result = model(**inputs)[0].float().flatten(0, -2)
        if run == "backward":
            torch.nn.functional.cross_entropy(result, torch.arange(len(result)) % result.shape[1]).backward()
            model.zero_grad()


def sound() -> None:
    print(SOUND)
    print("| Model | Dtype | Twin | Calls | Fail | Known | No verdict | Judged | Seconds |")
    print("| --- | --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for kind, dtype, has_twin in ((k, d, t) for k in MODELS for d in DTYPES for t in (False, True)):
        model, start = copy.deepcopy(twin := pretrained(kind, dtype)), time.perf_counter()
        port(model) if has_twin else None
        with normcheck.watch(model, twin if has_twin else None) as watched:
            perform(model, inputs_for(kind, dtype, 128), "backward")
        counts, calls = collections.Counter(call.verdict for call in watched.calls), len(watched.calls)
        open_ = sum(watched.unjudged.values())
        cells = [
            calls,
            counts["fail"],
            counts["known"],
            open_,
            f"{1 - open_ / calls:.1%}",
            f"{time.perf_counter() - start:.0f}",
        ]
        print(
            f"| {MODELS[kind][0]} | {dtype} | {'yes' if has_twin else 'no'} | {' | '.join(map(str, cells))} |",
            flush=True,
        )


def layers_of(model: Any, inputs: dict[str, Any], run: str) -> list[tuple[set[str], Any]]:
    """Each module's result, and then the gradients of inputs and weights, in their order and with their modules."""
    found: list[tuple[set[str], Any]] = []
    takers: dict[Any, set[str]] = {}

    def note(name: str, module: Any, args: Any, result: Any) -> None:
        first = result if isinstance(result, torch.Tensor) else result[0]
        found.append(({name}, first.detach().clone()))
        for one in (one for one in (*args, *module.parameters(False)) if getattr(one, "requires_grad", False)):
            if one not in takers:
                handles.append(
                    one.register_hook(lambda gradient, one=one: found.append((takers[one], gradient.clone())))
                )
            takers.setdefault(one, set()).add(name)

    handles = [one.register_forward_hook(functools.partial(note, name)) for name, one in model.named_modules()]
    perform(model, inputs, run)
    for handle in handles:
        handle.remove()
    return found


def is_close(got: Any, due: Any) -> bool:
    try:
        torch.testing.assert_close(got, due)
    except AssertionError:
        return False
    return True


def is_parallel(got: Any, due: Any) -> bool:
    return (
        torch.equal(got, due)
        or torch.cosine_similarity(got.double().flatten(), due.double().flatten(), 0, 0) >= LEAST_COSINE
    )


def outcomes_of(fault: Fault, dtype: str) -> list[str]:
    model, inputs = copy.deepcopy(twin := pretrained(fault.model, dtype)), inputs_for(fault.model, dtype, 40)
    port(model)
    fault.plant(model.get_submodule(fault.module))
    with normcheck.watch(model, twin) as watched:
        perform(model, inputs, fault.run)
    firsts = [{watched.first.name} if watched.first else None]
    ours, theirs = (layers_of(one, inputs, fault.run) for one in (model, twin))
    dues = collections.defaultdict(collections.deque)  # type: ignore[var-annotated]
    for names, due in theirs:
        dues[min(names), due.shape].append(due)
    pairs = [(names, got, dues[min(names), got.shape].popleft()) for names, got in ours if dues[min(names), got.shape]]
    firsts += [
        next((names for names, got, due in pairs if not test(got, due)), None) for test in (is_close, is_parallel)
    ]
    return ["missed" if names is None else "first" if fault.module in names else "elsewhere" for names in firsts]


def planted() -> None:
    print(PLANTED)
    heads = [f"{dtype}: {method}" for dtype in DTYPES for method in ("`watch`", "`assert_close`", "cosine")]
    print(f"| Fault | Model | {' | '.join(heads)} |\n|{' --- |' * 8}")
    table = []
    for fault in sorted(FAULTS, key=lambda fault: fault.model):
        table.append([outcome for dtype in DTYPES for outcome in outcomes_of(fault, dtype)])
        print(f"| {fault.what} | {fault.model} | {' | '.join(table[-1])} |", flush=True)
    totals = [f"**{column.count('first')}**" for column in zip(*table, strict=True)]
    print(f"| **first, of {len(table)}** | | {' | '.join(totals)} |")


def seconds_of(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peak_of(work: Callable[[], Any]) -> float:
    """In MB."""
    Path("/proc/self/clear_refs").write_text("5")
    work()
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def against(figure: float, digits: int, most: int) -> str:
    return f"{figure:.{digits}f} ({most}{', **missed**' * (figure > most)})"


def cost_of(dtype: str, has_twin: bool) -> list[str]:
    model = pretrained("llama", dtype)
    twin = copy.deepcopy(model) if has_twin else None
    plain = functools.partial(perform, model, inputs_for("llama", dtype, 128), "forward")

    def watched() -> None:
        with normcheck.watch(model, twin):
            plain()

    plain()
    ctypes.CDLL(None).malloc_trim(0)  # or what earlier work has freed would hide the growth
    memory = -peak_of(plain) + peak_of(watched)
    rounds = [(seconds_of(watched), seconds_of(plain)) for _ in range(5)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return [f"{theirs:.2f}", f"{ours:.2f}", against(ours / theirs, 1, 10), against(max(memory, 0), 0, 500)]


def cost() -> None:
    print(COST)
    for dtype, has_twin in ((d, t) for d in DTYPES for t in (False, True)):
        print(f"| {dtype} | {'yes' if has_twin else 'no'} | {' | '.join(cost_of(dtype, has_twin))} |")


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for part in sys.argv[1:] or ["sound", "planted", "cost"]:
        {"sound": sound, "planted": planted, "cost": cost}[part]()
