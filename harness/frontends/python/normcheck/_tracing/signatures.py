"""What a user says of a function for a sweep: its inputs with their sizes, and its options."""

import copy
import dataclasses
import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from normcheck._arrays import THEIRS, require_state
from normcheck._core import InputError
from normcheck._names import formula_name
from normcheck._tracing.code import Code, Input, torch_type

FLOATS = (torch.float32, torch.bfloat16, torch.float16)
MOST_DIMENSIONS = 8
NAME = re.compile(r"\b[^\W\d]\w*")
_WORD = re.compile(r"(?:\((?:[^()]|\([^()]*\))*\)|[^\s,(])+")  # with what it has in brackets
_OF_INTEGERS = ("index", "offsets", "lengths", "distinct")
# Case ids have the first for themselves, and the last say which axis is meant.
_NO_OPTIONS = (
    "seed saved dtype inputs shape op on dy dims pad out_pad misalign in_place layout view frozen "
    "stats recompute dim axis"
)


def size_of(axis: Any, sizes: Mapping[str, Any]) -> Any:
    return eval(re.sub("/+", "//", str(axis)), {"__builtins__": {}, "minimum": min, "maximum": max}, dict(sizes))


@dataclasses.dataclass
class Declared:
    """`call` takes the function, a list of tensors, and options by name."""

    function: Any
    call: Callable[[Any, Sequence[Any], Mapping[str, Any]], Any]
    given: list[Input]  # whose shapes hold expressions
    examples: dict[str, int]  # a size for each dimension
    base: Any = None  # the type of those parameters that follow the case's dtype
    where: Sequence[str] = ()
    make: Callable[..., Mapping[str, Any]] | None = None
    options: dict[str, Any] = dataclasses.field(
        default_factory=dict
    )  # the defaults of the function's further parameters
    is_from_example: bool = False
    device: str = ""  # the kind that its example is on, unless that is the CPU

    def __post_init__(self) -> None:
        self._modules: dict[Any, Any] = {}
        self.inputs = self.given + (
            _weights_of(self.function, self.base) if isinstance(self.function, torch.nn.Module) else []
        )
        names = [one.name for one in self.inputs]
        if len({*names}) < len(names):
            raise InputError(f"two of its inputs have one name in a formula: {', '.join(names)}")
        taken = {*names, *self.examples, *_NO_OPTIONS.split(), "y"}
        self.options = {
            name: one for name, one in self.options.items() if name not in taken and formula_name(name) == name
        }

    def shaped(self, sizes: Mapping[str, Any]) -> list[Input]:
        return [dataclasses.replace(one, shape=[size_of(axis, sizes) for axis in one.shape]) for one in self.inputs]

    def code(self, dtype: str, options: Mapping[str, Any] | None = None) -> Code:
        """A module becomes a function of its inputs and then its parameters."""
        function, count = self.function, len(self.given)
        if isinstance(function, torch.nn.Module) and dtype not in self._modules:
            self._modules[dtype] = copy.deepcopy(function).to(torch_type(dtype))

        def run(*tensors: Any) -> Any:
            if dtype not in self._modules:
                return self.call(function, tensors, options or {})
            weights = dict(zip((name for name, _ in function.named_parameters()), tensors[count:], strict=True))
            return self.call(
                lambda *a, **k: torch.func.functional_call(self._modules[dtype], weights, a, k), tensors[:count], {}
            )

        return Code(
            run,
            (self._modules.get(dtype, function), self.call),
            torch_type(dtype),
            self.device,
            {*self.examples, *self.options},
        )


def name_of(function: Any) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__).strip("<>"))


def parameter_names(function: Any, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(getattr(function, "forward", function)).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)][:count]
    return names + [f"x{i}" for i in range(len(names), count)]


def _example_size(name: str, index: int, count: int, where: Sequence[str]) -> int:
    """One that many numbers divide, and that differs from the others."""
    step, least, most = (384 if count <= 3 else 48), 1, 1 << 40
    asked = 1
    for condition in where:
        found = re.fullmatch(rf"{name}(%|==|>=|<=|>|<)(\d+)(==0)?", condition.replace(" ", ""))
        relation, number = (found[1], int(found[2])) if found else ("", 0)
        asked = math.lcm(asked, max(number, 1)) if relation == "%" else asked
        least = max(least, number + (relation == ">")) if relation in ("==", ">=", ">") else least
        most = min(most, number - (relation == "<")) if relation in ("==", "<=", "<") else most
    step = math.lcm(step, asked)
    size = step * max((5, 7, 11, 13, 17, 19, 23, 29)[index % MOST_DIMENSIONS], math.ceil(least / step))
    return size if size <= most else most // asked * asked


def _weights_of(module: Any, base: Any) -> list[Input]:
    """They are drawn about as the module's own are; in round numbers, so that another seed gives the same formula."""
    require_state(module)
    inputs = []
    for name, tensor in module.named_parameters():
        values = tensor.detach().double()
        deviation = float(values.std()) if values.numel() > 8 else 0
        spread = 2.0 ** round(math.log2(deviation)) if deviation > 0 else 0.25
        mean = round(float(values.mean()) / spread / 2) * spread * 2 + 0
        traits = f"normal({mean!r}, {spread!r})" + ", constant" * (not tensor.requires_grad)
        inputs.append(
            Input(formula_name(name), list(tensor.shape), None if tensor.dtype == base else tensor.dtype, traits)
        )
    return inputs


def base_type(tensors: Sequence[Any]) -> Any:
    for tensor in tensors:
        if tensor.dtype == torch.float64:
            raise InputError("a tensor is in float64, and kernels that compute in that are out of scope")
    return next((one.dtype for one in tensors if one.dtype in FLOATS), torch.float32)


def defaults_of(function: Any, given: Sequence[str]) -> dict[str, Any]:
    """Those of its other parameters that can be options. A partial's own keywords are settled."""
    try:
        parameters = (
            [] if isinstance(function, torch.nn.Module) else list(inspect.signature(function).parameters.values())
        )
    except (TypeError, ValueError):
        parameters = []
    settled = {*given, *getattr(function, "keywords", ())}
    return {
        one.name: one.default
        for one in parameters
        if one.name not in settled and one.kind != one.POSITIONAL_ONLY and _can_vary(one.default)
    }


def _can_vary(default: Any) -> bool:
    return (
        type(default) is bool
        or (type(default) is int and default > 0)
        or (type(default) is float and abs(default) < 1e37)
    )


def _input_of(name: str, text: str) -> Input:
    axes, traits = (_WORD.findall(part) for part in text.partition(":")[::2])
    for axis in (axis for axis in axes if not re.fullmatch(r"[\w()+*/ -]+", axis)):
        raise InputError(f'\'{axis}\' is no size; write sizes as in "rows cols" or "rows cols//2: f32"')
    types = [part for part in traits if part in THEIRS or part == "bool"]
    implied = ["i64"] * any(part.startswith(_OF_INTEGERS) for part in traits)
    implied += ["bool"] * ("mask" in traits and "dtype" not in traits)
    own_type = torch_type((types or implied)[0]) if types or implied else None
    return Input(formula_name(name), axes, own_type, ", ".join(part for part in traits if part not in types))


def from_dimensions(function: Any, described: Mapping[str, str], where: Sequence[str], make: Any) -> Declared:
    sized = {word for text in described.values() for word in NAME.findall(text.partition(":")[0])}

    def renamed(text: str) -> str:
        return NAME.sub(lambda found: formula_name(found[0]) if found[0] in sized else found[0], text)

    order = [one for one in parameter_names(function, len(described) + 64) if one in described]
    by_keyword = order != parameter_names(function, len(described)) and len(order) == len(described)
    order = order if len(order) == len(described) else list(described)
    inputs, where = [_input_of(one, renamed(described[one])) for one in order], list(map(renamed, where))
    dimensions = list(dict.fromkeys(NAME.findall(" ".join(axis for one in inputs for axis in one.shape))))
    for name in (one.name for one in inputs if one.name in dimensions):
        raise InputError(f"{name} names both an input and a dimension; give the dimension another name")
    examples = {one: _example_size(one, index, len(dimensions), where) for index, one in enumerate(dimensions)}

    def call(called: Any, tensors: Sequence[Any], options: Mapping[str, Any]) -> Any:
        return (
            called(**dict(zip(order, tensors, strict=True)), **options) if by_keyword else called(*tensors, **options)
        )

    base = next((one.dtype for one in getattr(function, "parameters", list)()), None)
    given = order if by_keyword else parameter_names(function, len(order))
    return Declared(function, call, inputs, examples, base, where, make, defaults_of(function, given))
