#!/usr/bin/env python3
"""Checks that the C and GPU sources keep their layers. Run it in the project's root."""

import os
import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# A file may include files of its own folder and of the folders before it.
FOLDERS = [
    "src/engine/base",
    "src/engine/norm",
    "src/engine/search",
    "src/engine/join",
    "src/engine/profile",
    "src/engine",
    "src/cpu/base",
    "src/cpu/norm",
    "src/cpu/search",
    "src/cpu/join",
    "src/cpu/profile",
    "src/cpu/isa",
    "src/cpu",
    "src/service",
    "gpu/vendors",
    "gpu/norm",
    "gpu/search",
    "gpu/join",
    "gpu/profile",
    "gpu",
    "src/pg/base",
    "src/pg/client",
    "src/pg/time",
    "src/pg/source",
    "src/pg/index",
    "src/pg/search",
    "src/pg/parallel",
    "src/pg/whole",
    "src/pg/series",
    "src/pg/join",
    "src/pg/watch",
    "src/pg/profile",
    "src/pg/plan",
    "src/pg/sql",
]
RANKS = {Path(folder): rank for rank, folder in enumerate(FOLDERS)}
SUFFIXES = {".c", ".h", ".cpp", ".hip"}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<](.+?)[">]', re.MULTILINE)


def included_names(source: Path) -> list[str]:
    return INCLUDE.findall(source.read_text(encoding="utf-8"))


def included_files(source: Path) -> Iterator[Path]:
    """Yields the project's own files that the source includes."""
    for name in included_names(source):
        for folder in (source.parent, Path("src"), Path("gpu")):
            if (folder / name).is_file():
                yield Path(os.path.normpath(folder / name))
                break


def layer_problems(source: Path) -> Iterator[str]:
    if source.parent not in RANKS:
        yield f"{source}: its folder is unknown; add it to FOLDERS in scripts/layers.py"
        return
    if "postgres.h" in included_names(source) and not source.is_relative_to("src/pg"):
        yield f"{source}: only src/pg may include postgres.h"
    for header in included_files(source):
        if RANKS.get(header.parent, len(RANKS)) > RANKS[source.parent]:
            yield f"{source}: includes {header}, whose folder does not come before its own"
        elif source.is_relative_to("gpu") and not (
            header.is_relative_to("gpu") or header.is_relative_to("src/engine")
        ):
            yield f"{source}: includes {header}, but gpu may include only the engine"


def cycles(sources: list[Path]) -> Iterator[str]:
    """Describes the cycles between modules, where x.c and x.h are one module."""
    uses: dict[str, list[str]] = {}
    for source in sources:
        module = str(source.with_suffix(""))
        used = {str(header.with_suffix("")) for header in included_files(source)} - {module}
        uses[module] = sorted(used.union(uses.get(module, [])))
    while True:
        try:
            TopologicalSorter(uses).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
            yield "include cycle: " + " -> ".join(cycle)
            uses[cycle[0]].remove(cycle[1])


def main() -> int:
    sources = sorted(
        path for top in ("src", "gpu") for path in Path(top).rglob("*") if path.suffix in SUFFIXES
    )
    problems = [problem for source in sources for problem in layer_problems(source)]
    problems += cycles(sources)
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
