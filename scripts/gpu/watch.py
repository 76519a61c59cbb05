"""watch on small models, with PyTorch's switches as they come: no false alarm, and a planted fault is found."""

import copy
import itertools
import sys
from typing import Any

import torch
from outcome import told
from torch import Tensor, nn

import normcheck

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"  # for a rehearsal
WIDTH = 256 if DEVICE == "cuda" else 32


def transformer() -> tuple[nn.Module, Tensor]:
    layer = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0, activation="gelu", batch_first=True)
    model = nn.Sequential(nn.Embedding(50, WIDTH), layer, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 50))
    return model, torch.randint(50, (2, 32))


def convolutions() -> tuple[nn.Module, Tensor]:
    channels = WIDTH // 8
    layers = [nn.Conv2d(3, channels, 3), nn.ReLU(), nn.Conv2d(channels, channels, 3), nn.MaxPool2d(2), nn.Flatten(2)]
    return nn.Sequential(*layers, nn.LayerNorm(64), nn.Linear(64, 8)), torch.randn(4, 3, 20, 20)


def watched(model: nn.Module, twin: nn.Module | None, x: Tensor, has_autocast: bool) -> Any:
    with normcheck.watch(model, reference=twin) as result:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=has_autocast):
            y = model(x)
        y.backward(torch.randn_like(y))
    return result


def main() -> int:
    torch.manual_seed(1)
    outcomes = []
    for make, mode in itertools.product((transformer, convolutions), ("f32", "bf16", "autocast")):
        (model, x), dtype = make(), torch.bfloat16 if mode == "bf16" else torch.float32
        model, x = model.to(DEVICE, dtype), x.to(DEVICE, dtype if x.is_floating_point() else None)
        twin, title = copy.deepcopy(model), f"{make.__name__} in {mode}"
        for reference in (None, twin):
            result = watched(model, reference, x, mode == "autocast")
            way = "by operator" if reference is None else "with a twin"
            outcomes.append(told(f"{title}, {way}\n{result}", result.ok))
        name, norm = list(model.named_children())[-2]
        norm.eps = 0.1
        first = watched(model, twin, x, mode == "autocast").first
        outcomes.append(told(f"{title}, with a wrong eps", first is not None and first.name == name, repr(first)))
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
