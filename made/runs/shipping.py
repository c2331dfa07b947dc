"""Getting the files that settings name to workers that share no disk with the driver."""

import dataclasses
import importlib.util
import io
import shutil
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from made import plugins
from made.catalog import is_yaml_path, without_split
from made.crystals.reading import files_under
from made.errors import MadeError
from made.launchers.worker import Call
from made.policies import registry
from made.runs.jobs import Models
from made.storage import cache_folder, digest, file_hash

MAX_BYTES, MAX_CODE_FILES = 2**30, 5000
_CODE_KEYS, _DATA_KEYS = {"type", "calculator", "oracle", "function"}, {"path", "weights", "library", "pool"}
_COMPONENT_KEYS = {name for pair in registry.PLURALS.items() for name in pair}
_OUR_TYPES = {name for names in registry.BUILT_IN.values() for name in names}


class Parcel(NamedTuple):
    """Stands in settings for a path or a class, until a worker has unpacked it."""

    content: str  # a hash
    inside: str  # what the setting becomes, after the folder's path; or the whole of it, for an importable module
    is_importable: bool = False


class Depot:
    """The driver's side. A worker asks for each parcel once, and keeps it in its cache."""

    def __init__(self) -> None:
        self._parcels: dict[str, Parcel | None] = {}
        self._files: dict[str, tuple[Path, list[Path]]] = {}

    def packed(self, models: Models) -> Models:
        return Models(**_mapped(dataclasses.asdict(models), self._pack))

    def parcel(self, content: str) -> bytes:
        root, files = self._files[content]
        with zipfile.ZipFile(data := io.BytesIO(), "w", strict_timestamps=False) as archive:
            for file in files:
                archive.write(file, file.relative_to(root))
        return data.getvalue()

    def _pack(self, value: Any, key: str) -> Any:
        if not isinstance(value, str) or key not in _CODE_KEYS | _DATA_KEYS | _COMPONENT_KEYS:
            return value
        if value not in self._parcels:
            self._parcels[value] = self._data(value) if key in _DATA_KEYS or is_yaml_path(value) else self._code(value)
        return self._parcels[value] or value

    def _data(self, value: str) -> Parcel | None:
        name, split = without_split(value)
        if not (path := Path(name).expanduser().absolute()).exists():
            return None  # a name, such as quickstart
        return Parcel(self._keep(path.parent, files_under(path), value), path.name + f"@{split}" * bool(split))

    def _code(self, value: str) -> Parcel | None:
        """A file goes with the Python files and packages beside it. An installed package is expected on the node."""
        if not plugins.is_reference(value):
            return None
        location, _, attribute = value.rpartition(":" if ":" in value else ".")
        if location.endswith(".py"):
            path = Path(location).expanduser().resolve()
            return Parcel(self._keep(path.parent, _python_files(path.parent), value), f"{path.name}:{attribute}")
        spec = importlib.util.find_spec(package := location.partition(".")[0])
        installed = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
        if (
            package == "made"
            or not spec
            or not spec.has_location
            or any(map(Path(str(spec.origin)).is_relative_to, installed))
        ):
            return None
        path = Path(str(spec.origin))
        if spec.submodule_search_locations:
            return Parcel(self._keep(path.parents[1], sorted(path.parent.rglob("*.py")), value), value, True)
        return Parcel(self._keep(path.parent, _python_files(path.parent), value), value, True)

    def _keep(self, root: Path, files: list[Path], value: str) -> str:
        if sum(file.stat().st_size for file in files) > MAX_BYTES:
            raise MadeError(
                f"{value} is over the {MAX_BYTES / 2**30:g} GB that can be sent to workers. Make it smaller."
            )
        content = digest([(str(file.relative_to(root)), file_hash(file)) for file in files])
        self._files[content] = root, files
        return content


def unpacked(models: Models, call: Call) -> Models:
    def unpack(value: Any, key: str) -> Any:
        if not isinstance(value, Parcel):
            return value
        if not (folder := cache_folder("parcels") / value.content).exists():
            partial = tempfile.mkdtemp(dir=folder.parent)
            zipfile.ZipFile(io.BytesIO(call("parcel", value.content))).extractall(partial)
            try:
                Path(partial).rename(folder)
            except OSError:  # another worker was first
                shutil.rmtree(partial)
        if value.is_importable and str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
        return value.inside if value.is_importable else str(folder / value.inside)

    return Models(**_mapped(vars(models), unpack))


def _mapped(value: Any, change: Callable[[Any, str], Any], key: str = "") -> Any:
    """The arguments of a user's own class are left as they are: what they mean is not ours to know."""
    if isinstance(value, dict) and key not in {"arguments", "options"}:
        is_ours = key not in _COMPONENT_KEYS or value.get("type") in _OUR_TYPES
        return {k: _mapped(item, change, k) if is_ours or k == "type" else item for k, item in value.items()}
    return [_mapped(item, change, key) for item in value] if isinstance(value, list) else change(value, key)


def _python_files(folder: Path) -> list[Path]:
    packages: Iterable[Path] = (
        marker.parent for marker in folder.glob("*/__init__.py") if marker.parent.name != "made"
    )
    files = sorted([*folder.glob("*.py"), *(file for package in packages for file in package.rglob("*.py"))])
    if len(files) > MAX_CODE_FILES:
        raise MadeError(
            f"{folder} has over {MAX_CODE_FILES:,} Python files to send. Give your class a folder of its own."
        )
    return files
