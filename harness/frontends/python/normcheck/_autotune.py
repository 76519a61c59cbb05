"""Makes Triton's autotuners take the config that the core asks for, and tells it which they have."""

import contextlib
import copy
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

_TUNING = "while it tunes"
_CANNOT_LAUNCH = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")


def has_triton() -> bool:
    return "triton.runtime.autotuner" in sys.modules


def _cannot_launch(error: BaseException | None) -> bool:
    """Triton passes over such a config. Under its interpreter, a static_assert is a plain assertion."""
    if error is None:
        return False
    places = [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_refused = type(error).__name__ in _CANNOT_LAUNCH or any("static_assert" in name for name in places[-1:])
    return is_refused or _cannot_launch(error.__cause__)


def _name_of(config: Any) -> str:
    settings = [f"{name}={value}" for name, value in config.all_kwargs().items()]
    return " ".join(", ".join(one for one in settings if one != "num_ctas=1").split())


def _once(call: Callable[[], Any], **_: Any) -> list[float]:
    call()
    return [0.0]


def _kept_to(tuner: Any, config: Any, tunes: bool) -> Any:
    """A copy that has this config alone. To tune, it needs two, and no result from before."""
    own = copy.copy(tuner)
    own.configs = [config, copy.copy(config)] if tunes else [config]
    own.cache, own.cache_results, own.do_bench, own.early_config_prune, own.perf_model = {}, False, _once, None, None
    tuner.best_config = config
    return own


class Autotuners:
    """Those of one call. `wanted` is "AUTOTUNER: CONFIG", or empty. All the others take their first config."""

    def __init__(self, wanted: str) -> None:
        self.met: dict[str, None] = {}
        self._wanted = wanted

    @contextlib.contextmanager
    def forced(self) -> Iterator[None]:
        """For all threads, since a backward pass on a GPU has its own."""
        kind = sys.modules["triton.runtime.autotuner"].Autotuner
        stock = kind.run
        kind.run = lambda tuner, /, *args, **kwargs: self._run(stock, tuner, args, kwargs)
        try:
            yield
        finally:
            kind.run = stock

    def _run(self, stock: Callable[..., Any], tuner: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if len(tuner.configs) < 2:
            return stock(tuner, *args, **kwargs)
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        kernel = tuner.base_fn.__name__
        configs = {f"{kernel}: {_name_of(one)}": one for one in tuner.prune_configs(kwargs)}
        tuning = [f"{kernel}: {_TUNING}"] * (len(configs) > 1)
        tuner.nargs = None
        try:
            while True:
                name = self._wanted if self._wanted in configs else next(iter(configs))
                try:
                    return stock(_kept_to(tuner, configs[name], self._wanted in tuning), *args, **kwargs)
                except Exception as error:
                    if not _cannot_launch(error) or len(configs) == 1:
                        raise
                    del configs[name]
        finally:
            self.met |= dict.fromkeys([*configs, *tuning])
