"""The user's names as a formula has them. The language has only ASCII, and some words are its own."""

import re
import unicodedata
from collections.abc import Container
from typing import Any

# What a traced formula may have to say, beside the names of functions, which stand apart.
_OF_THE_LANGUAGE = re.compile(r"inf|true|false|if|axis\d")


def identifier(name: str) -> str:
    return re.sub(r"^(?=\d)", "_", re.sub(r"\W", "_", name, flags=re.ASCII))


def _in_ascii(found: re.Match[str]) -> str:
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(found[0], ""))
    if greek:
        return greek[2].lower() if greek[1] == "SMALL" else greek[2].title()
    return f"u{ord(found[0]):04x}"


def formula_name(theirs: Any) -> str:
    """Of an argument, a dimension or a key of a dict: gamma for γ, inf_ for inf, and y0 for the key 0."""
    text = f"y{theirs}" if isinstance(theirs, int) else unicodedata.normalize("NFKC", str(theirs))
    name = identifier(re.sub(r"[^\x00-\x7f]", _in_ascii, text)) or "_"
    return f"{name}_" if _OF_THE_LANGUAGE.fullmatch(name) else name


def free_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def output_name(key: Any, outputs: Container[str]) -> str:
    """The output that a key stands for. One that has the name of an input ends in _out."""
    name = formula_name(key)
    return f"{name}_out" if name not in outputs and f"{name}_out" in outputs else name
