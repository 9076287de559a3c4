"""Run the guard. The first argument holds its inputs; then come each module's name and source."""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import runpy
import sys


class ArgumentImporter(importlib.abc.MetaPathFinder, importlib.abc.InspectLoader):
    """Imports modules from the command line."""

    def __init__(self, arguments: list[str]) -> None:
        self._sources = dict(zip(arguments[::2], arguments[1::2], strict=True))

    def find_spec(
        self, fullname: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        """Return a module, or an empty package for a name that only has modules below it."""
        is_package = any(name.startswith(f"{fullname}.") for name in self._sources)
        if is_package or fullname in self._sources:
            return importlib.machinery.ModuleSpec(fullname, self, is_package=is_package)
        return None

    def get_source(self, fullname: str) -> str:
        """Return a module's source."""
        return self._sources.get(fullname, "")


if __name__ == "__main__":
    sys.meta_path.insert(0, ArgumentImporter(sys.argv[2:]))
    runpy.run_module(sys.argv[2], run_name="__main__")
