"""Makes Triton's autotuners take the config that the core asks for, and tells it which they have."""

import contextlib
import copy
import functools
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

_TUNING = "while it tunes"  # by this name the core tells that call from a config
_CANNOT_LAUNCH = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")


def has_triton() -> bool:
    return "triton.runtime.autotuner" in sys.modules


def _family_of(kind: Any) -> list[Any]:
    return [kind, *(one for child in kind.__subclasses__() for one in _family_of(child))]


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
        base = sys.modules["triton.runtime.autotuner"].Autotuner
        stocks = {kind: kind.run for kind in _family_of(base) if "run" in vars(kind)}
        for kind, stock in stocks.items():
            kind.run = functools.partialmethod(lambda *call, **kwargs: self._run(call, kwargs), stock, stocks[base])
        try:
            yield
        finally:
            for kind, stock in stocks.items():
                kind.run = stock

    def _run(self, call: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Only Triton's own `run` is made to tune, since that of a subclass might store the made-up times."""
        tuner, stock, tritons, *args = call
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
                    tunes = self._wanted in tuning
                    return (tritons if tunes else stock)(_kept_to(tuner, configs[name], tunes), *args, **kwargs)
                except Exception as error:
                    if not _cannot_launch(error) or len(configs) == 1:
                        raise
                    del configs[name]
        finally:
            self.met |= dict.fromkeys([*configs, *tuning])
