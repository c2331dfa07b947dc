"""A program is `program.py` and the files beside it."""

from collections.abc import Iterable
from pathlib import Path

from made._utils import decode, existing_path
from made.errors import MadeError
from made.search.tree import Files

PROGRAM = "program.py"
MAX_FILES = 200
MAX_MB = 100


def read_program(source: str | Path) -> dict[str, bytes]:
    """A Python file of any name, or a folder that holds program.py."""
    path = existing_path(source, "program")
    if path.is_dir() and not (path / PROGRAM).is_file():
        raise MadeError(f"{path} holds no {PROGRAM}. Give a Python file, or a folder with one of that name.")
    files = read_files(path.iterdir()) if path.is_dir() else {PROGRAM: _read({PROGRAM: path})[PROGRAM]}
    try:
        text = files[PROGRAM].decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        text = decode(files[PROGRAM])
    return files | {PROGRAM: text.encode()}


def read_files(paths: Iterable[Path]) -> dict[str, bytes]:
    """Each under its own name. Hidden files in a folder, which is where keys are often kept, stay out."""
    found: dict[str, Path] = {}
    for path in paths:
        for file in path.rglob("*") if path.is_dir() else [path]:
            name = file.relative_to(path.parent)
            if file.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
                if found.setdefault(name.as_posix(), file) != file:
                    raise MadeError(f"Two files are called {name}. Rename one.")
                if len(found) > MAX_FILES:
                    raise MadeError(f"With {path} there are over {MAX_FILES} files, which is the limit. Give fewer.")
    return _read(found)


def write_program(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if not (path := folder / name).resolve().is_relative_to(folder.resolve()):
            raise MadeError(f"The file {name!r} of this program lies outside its folder. Check the tree's source.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _read(files: dict[str, Path]) -> dict[str, bytes]:
    sizes = {path: path.stat().st_size for path in files.values()}
    if sum(sizes.values()) > MAX_MB * 2**20:
        raise MadeError(f"With {max(sizes, key=sizes.__getitem__)} the files are over {MAX_MB} MB. Give smaller ones.")
    return {name: path.read_bytes() for name, path in sorted(files.items())}
