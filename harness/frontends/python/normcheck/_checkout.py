"""While bisecting: what would be imported from the user's checkout comes from the commit under test instead.

An editable install points at that checkout, by a path or by a finder of its own, and would make all commits alike.
"""

import os
import sys
import sysconfig
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from normcheck._core import HOME


class Worktree(MetaPathFinder):
    def __init__(self, origin: Path, root: Path) -> None:
        self.origin = origin
        self.root = root
        # An environment may lie in the checkout, and so may normcheck itself.
        places = [
            *map(Path, (sys.prefix, sys.base_prefix, sysconfig.get_path("purelib"))),
            HOME,
            Path(__file__).resolve().parent,
        ]
        self.exempt = [place for place in (one.resolve() for one in places) if not origin.is_relative_to(place)]

    @classmethod
    def enter(cls) -> "Worktree | None":
        if "NORMCHECK_WORKTREE" not in os.environ:
            return None
        worktree = cls(Path(os.environ["NORMCHECK_ORIGIN"]), Path(os.environ["NORMCHECK_WORKTREE"]))
        sys.path[:] = [str(worktree.counterpart(entry) or entry) for entry in sys.path]
        sys.path += [str(worktree.root), str(worktree.root / "src")]  # for a package that is not installed at all
        sys.meta_path.insert(0, worktree)
        return worktree

    def counterpart(self, name: str) -> Path | None:
        """The same place in the worktree, for one in the user's checkout."""
        path = Path(name).resolve()
        if not path.is_relative_to(self.origin) or any(path.is_relative_to(one) for one in (self.root, *self.exempt)):
            return None
        return self.root / path.relative_to(self.origin)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None:
            return None
        places = list(spec.submodule_search_locations or []) or ([str(spec.origin)] if spec.has_location else [])
        folders = [str(place.parent) for place in map(self.counterpart, places) if place]
        if not folders:
            return spec
        moved = PathFinder.find_spec(name, folders)
        if moved is None:
            raise ModuleNotFoundError(
                f"{name} is in {self.origin}, but this commit neither has nor builds it", name=name
            )
        return moved

    def verify(self) -> None:
        """Modules and libraries can also be loaded by their paths, past any finder."""
        files = [
            vars(module).get("__file__") for module in list(sys.modules.values()) if isinstance(module, ModuleType)
        ]
        files += [
            line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines() if " r-xp " in line
        ]
        for file in files:
            if isinstance(file, str) and file.startswith(str(self.origin)) and self.counterpart(file):
                raise ImportError(f"{file} was loaded from your checkout, so every commit would run the same code")
