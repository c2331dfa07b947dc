"""The files that settings name, sent through Ray's `runtime_env` to nodes that share no disk with the driver."""

import functools
import importlib.util
import shutil
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from made._utils import digest, notice, plugins
from made.config.catalog import is_yaml_path, without_split
from made.errors import MadeError
from made.io.reading import files_under
from made.runner.jobs import ModelSpecs
from made.runner.sent_files import COMPONENT_KEYS, SentFile, map_settings

MAX_BYTES = 500 * 2**20  # what Ray takes in one package
MAX_CODE_FILES = 5000
_CODE_KEYS = {"type", "calculator", "oracle", "function"}
_DATA_KEYS = {"path", "weights", "library", "pool"}


class RayFiles:
    """Copies the files that some settings name into `folder`, where each set becomes one of Ray's `py_modules`."""

    def __init__(self, folder: Path, specs: Iterable[ModelSpecs]) -> None:
        self._folder = folder
        self._sent = functools.cache(self._send)
        for each in specs:
            self.for_workers(each)

    @property
    def runtime_env(self) -> dict[str, Any]:
        return {"py_modules": sorted(map(str, self._folder.iterdir()))}

    def for_workers(self, models: ModelSpecs) -> ModelSpecs:
        return ModelSpecs(
            **map_settings(vars(models), lambda value, key: self._sent(value, key) if isinstance(value, str) else value)
        )

    def _send(self, value: str, key: str) -> SentFile | str:
        if key not in _CODE_KEYS | _DATA_KEYS | COMPONENT_KEYS:
            return value
        if key not in _DATA_KEYS and not is_yaml_path(value):
            return self._send_code(value) if plugins.is_reference(value) else value
        name, split = without_split(value)
        if not (path := Path(name).expanduser().absolute()).exists():
            return value  # a name, such as quickstart
        return self._copy(path.parent, files_under(path), f"{path.name}@{split}" if split else path.name, value)

    def _send_code(self, value: str) -> SentFile | str:
        """A file goes with the Python files and packages beside it. An installed package is expected on the node."""
        location, _, attribute = value.rpartition(":" if ":" in value else ".")
        if location.endswith(".py"):
            path = Path(location).expanduser().resolve()
            return self._copy(path.parent, _python_files(path.parent), f"{path.name}:{attribute}", value)
        spec = importlib.util.find_spec(location.partition(".")[0])
        if not spec or not spec.has_location or spec.name == "made":
            return value
        path = Path(str(spec.origin))
        if any(path.is_relative_to(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")):
            return value
        if spec.submodule_search_locations:
            return self._copy(path.parents[1], sorted(path.parent.rglob("*.py")), "", value)
        return self._copy(path.parent, _python_files(path.parent), "", value)

    def _copy(self, root: Path, files: list[Path], inside: str, value: str) -> SentFile:
        package = self._folder / f"made_files_{digest(list(map(str, files)))}"
        if sum(file.stat().st_size for file in files) > MAX_BYTES:
            notice(f"{value} is over the {MAX_BYTES // 2**20} MB that Ray can send, so every node must have it there.")
        elif not package.exists():
            for file in files:
                (package / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, package / file.relative_to(root))
        return SentFile(package.name, inside, value)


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
