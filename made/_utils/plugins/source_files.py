"""The user's own Python files that a class depends on. Installed packages are not followed."""

import ast
import functools
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

from made._utils.files import file_hash


def is_installed(path: Path) -> bool:
    """In any of Python's folders, the user's and the system's too."""
    is_in_site = bool({"site-packages", "dist-packages"} & set(path.parts))
    return is_in_site or path.is_relative_to(sysconfig.get_path("stdlib"))


def imported_code(modules: Iterable[str]) -> dict[str, str]:
    """A hash of each of these modules' files and of the files that they import, by file name."""
    own = [sys.modules.get(name) for name in modules if name.partition(".")[0] != "made"]
    waiting = [Path(file) for module in own if (file := getattr(module, "__file__", None))]
    roots = [root for root in (Path(each).absolute() for each in sys.path) if not is_installed(root)]
    found: set[Path] = set()
    while waiting:
        path = waiting.pop().resolve()
        if path not in found and path.suffix == ".py" and path.is_file() and not is_installed(path):
            found.add(path)
            waiting += _imports(path, roots)
    hashes: dict[str, list[str]] = {}
    for path in found:
        name = f"{path.parent.name}/{path.name}" if path.name == "__init__.py" else path.name
        hashes.setdefault(name, []).append(file_hash(path)[:12])
    return {name: "+".join(sorted(each)) for name, each in sorted(hashes.items())}


def _imports(path: Path, roots: list[Path]) -> Iterator[Path]:
    """Read from the source, so that an import inside a function counts before it has run."""
    for level, name in _imported_names(path.read_bytes()):
        words = [word for word in name.split(".") if word]
        for root in path.parents[level - 1 : level] if level else roots:
            modules = [root.joinpath(*words[:count]) for count in range(1, len(words) + 1)]
            files = [file for each in modules for file in (each / "__init__.py", each.with_suffix(".py"))]
            if (level or words[0] != "made") and (existing := [file for file in files if file.is_file()]):
                yield from existing
                break


@functools.lru_cache(maxsize=1024)
def _imported_names(source: bytes) -> list[tuple[int, str]]:
    """Each with its count of leading dots."""
    names = []
    try:
        tree = ast.parse(source)
    except SyntaxError:  # Python reports it, if the file is ever imported
        return []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [(node.level, f"{node.module or ''}.{alias.name}") for alias in node.names]
    return names
