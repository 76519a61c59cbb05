"""The command `normcheck`, with Python kernels run by this interpreter."""

import os
import sys

from normcheck._core import HOME


def main() -> None:
    if sys.argv[1:] == ["--prefix"]:
        print(HOME)
        return
    os.environ.setdefault("NORMCHECK_PYTHON", sys.executable)
    os.execv(HOME / "normcheck", ["normcheck", *sys.argv[1:]])


if __name__ == "__main__":
    main()
