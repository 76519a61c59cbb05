"""The steps of a trace, and the lines that they are written as."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterable, Iterator

_STEP = re.compile(r"#\d+")
_NAMED = re.compile(r"#\d+|\w+")
_LONGEST_INLINED = 100


@dataclasses.dataclass
class Step:
    text: str
    place: str  # in the user's code


def literal(number: float) -> str:
    if isinstance(number, bool):
        return str(number).lower()
    if number != number:
        return "(inf - inf)"
    return f"({number!r})" if number < 0 else repr(number)


def table(numbers: Iterable[float | str], shape: str) -> str:
    values = ", ".join(str(one).removesuffix(".0") if one == one else "inf - inf" for one in numbers)
    return f"reshape(tensor([{values}]), {shape})"


def integers(numbers: Iterable[int], shape: str) -> str:
    return f"reshape(integers([{', '.join(str(int(one)) for one in numbers)}]), {shape})"


def _is_closed(text: str) -> bool:
    """Whether it needs no brackets as an operand: it is a name, or one call."""
    flat = text
    while (flatter := re.sub(r"\([^()]*\)", "", flat)) != flat:
        flat = flatter
    return re.fullmatch(r"[\w.$#]*", flat) is not None


class Lines:
    def __init__(self) -> None:
        self._steps: dict[str, Step] = {}
        self._visited: set[str] = set()
        self._kept: list[str] = []

    def __len__(self) -> int:
        return len(self._steps)

    def newly_behind(self, text: str) -> Iterator[str]:
        """The steps that it is made from, but for those that were given before."""
        waiting = _STEP.findall(text)
        while waiting:
            if (mark := waiting.pop()) not in self._visited:
                self._visited.add(mark)
                waiting += _STEP.findall(self._steps[mark].text)
                yield mark

    def change(self, mark: str, template: str) -> None:
        """@ stands for what the step has so far."""
        self._steps[mark].text = template.replace("@", self._steps[mark].text)

    def keep(self, mark: str) -> None:
        """It gets a line, whether or not an output needs it. Such lines come in the order of their steps."""
        self._kept.append(mark)

    def add(self, text: str, place: str) -> str:
        """Gives what stands for the result."""
        if _NAMED.fullmatch(text) and not text[0].isdigit():
            return text
        mark = f"#{len(self._steps)}"
        self._steps[mark] = Step(text, place)
        return mark

    def written(self, outputs: dict[str, str], taken: set[str]) -> list[str]:
        """A step that is used once, on its own line of the user's code, is written where it is used."""
        uses = Counter([*outputs.values(), *self._kept, *self._kept])
        user = {}
        for mark, step in reversed(self._steps.items()):
            for operand in _STEP.findall(step.text) if mark in uses else []:
                uses[operand] += 1
                user[operand] = step.place
        names = {mark: name for name, mark in reversed(outputs.items()) if mark in self._steps}
        fresh = (name for name in map("t{}".format, range(1, len(self._steps) + len(taken) + 2)) if name not in taken)
        texts: dict[str, str] = {}

        def operand_in(found: re.Match[str]) -> str:
            before, after = found.string[: found.start()], found.string[found.end() :]
            stands_alone = re.search(r"(^|[(\[]|, )$", before[-2:]) and re.match(r"$|[)\],]", after)
            text = texts[found[0]]
            return text if stands_alone or _is_closed(text) else f"({text})"

        lines = []
        for mark, step in self._steps.items():
            if mark not in uses:
                continue
            text = _STEP.sub(operand_in, step.text)
            is_inlined = uses[mark] == 1 and user.get(mark) == step.place and len(text) <= _LONGEST_INLINED
            texts[mark] = text if is_inlined else names.get(mark) or next(fresh)
            if not is_inlined:
                lines.append(f"{texts[mark]} = {text}" + (f"  # {step.place}" if step.place else ""))
        return lines + [
            f"{name} = {texts.get(mark, mark)}" for name, mark in outputs.items() if names.get(mark) != name
        ]
