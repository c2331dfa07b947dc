"""The nodes of a campaign, in a git repository: a branch for each, with its fields in the commit's message."""

import contextlib
import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import fmean

from filelock import FileLock

from made.errors import MadeError

FORMAT = "made-search-node"
VERSION = 1
WAITING = "waiting"
SCORED = "scored"
BUGGY = "buggy"
MAX_LINE_CHARACTERS = 600

Files = Mapping[str, bytes]


@dataclass(frozen=True)
class Node:
    operator: str  # start, draft, improve or debug
    hypothesis: str
    author: str
    parent: int | None = None
    stage: int = 1
    id: int = 0
    steering: list[int] = field(default_factory=list)  # the messages that its operator was given
    status: str = WAITING
    scores: list[float] = field(default_factory=list)  # one for each seed, in order
    details: dict[str, float] = field(default_factory=dict)  # parts of the first run's score
    error: str = ""
    verdict: str = ""  # confirmed, refuted or inconclusive
    finding: str = ""
    crowned: bool = False  # whether it became its stage's leader
    sandboxed: bool = True
    created: float = 0.0  # seconds since 1970
    finished: float | None = None

    @property
    def score(self) -> float | None:
        return fmean(self.scores) if self.status == SCORED else None


def one_line(text: str) -> str:
    """Bounded, and with nothing that a terminal would act on."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())[:MAX_LINE_CHARACTERS]


class Tree:
    """A node's first commit holds its program and hypothesis. Its result comes in a second, with the same files."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def create(self) -> None:
        with self._writing():
            if not self.folder.exists():
                unfinished = self.folder.with_suffix(".part")
                shutil.rmtree(unfinished, ignore_errors=True)
                Tree(unfinished)._git("init", "--bare", "--template=")
                unfinished.rename(self.folder)

    def nodes(self) -> list[Node]:
        """In the order of their ids, which count from 1."""
        messages = self._git("for-each-ref", "--format=%(contents:body)%00", "refs/heads/nodes").split(b"\0")[:-1]
        nodes = sorted(map(self._parsed, messages), key=lambda node: node.id)
        if [node.id for node in nodes] != list(range(1, len(nodes) + 1)):
            raise MadeError(f"A branch of {self.folder} is missing or repeated. Restore it, or choose another `out`.")
        return nodes

    def append(self, node: Node, files: Files, unless: Callable[[Sequence[Node]], bool] = lambda _: False) -> Node:
        """Commit a new node under the next id. `unless` is asked while no other command can write."""
        with self._writing():
            nodes = self.nodes()
            stage = max(each.stage for each in [*nodes, node])  # the next one may have begun meanwhile
            node = replace(node, id=len(nodes) + 1, stage=stage, created=time.time())
            if not unless(nodes):
                changes = b"deleteall\n"
                for name, content in files.items():
                    changes += b"M 100644 inline %s\n%s" % (_quoted(name), _data(content))
                self._commit(node, node.parent, changes)
        return node

    def finish(self, node: Node) -> None:
        with self._writing():
            self._commit(replace(node, finished=time.time()), node.id, b"")

    def files(self, node: int) -> dict[str, bytes]:
        names = self._git("ls-tree", "-r", "-z", "--name-only", _branch(node)).decode().split("\0")[:-1]
        return {name: self._git("cat-file", "blob", f"{_branch(node)}:{name}") for name in names}

    def diff(self, node: Node) -> str:
        """From its parent, or from nothing."""
        before = _branch(node.parent) if node.parent else self._git("mktree").decode().strip()
        return self._git("diff-tree", "-p", "--no-ext-diff", before, _branch(node.id)).decode(errors="replace")

    def _commit(self, node: Node, after: int | None, changes: bytes) -> None:
        subject = f"{node.id} {node.operator}, {node.status}: {node.hypothesis}"
        fields = json.dumps({"format": FORMAT, "version": VERSION, **asdict(node)}, indent=1, allow_nan=False)
        stream = f"commit {_branch(node.id)}\ncommitter made search <> now\n".encode()
        stream += _data(f"{subject}\n\n{fields}\n".encode())
        stream += f"from {_branch(after)}^0\n".encode() if after else b""
        for lock in self.folder.glob("refs/heads/nodes/*.lock"):  # git leaves one if it is killed
            lock.unlink()
        self._git("fast-import", "--quiet", "--done", "--date-format=now", stream=stream + changes + b"done\n")

    def _parsed(self, message: bytes) -> Node:
        try:
            fields = json.loads(message)
            if (fields.pop("format"), fields.pop("version")) == (FORMAT, VERSION):
                return Node(**fields)
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        raise MadeError(
            f"A branch of {self.folder} ends in a commit that this version of MADE did not write. "
            "Take that commit off, or upgrade MADE. Enter your own programs with `made search add`."
        )

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with FileLock(self.folder.with_name(".tree.lock")):
            yield

    def _git(self, *arguments: str, stream: bytes = b"") -> bytes:
        """The user's own settings and hooks play no part."""
        if not (git := shutil.which("git")):
            raise MadeError("`made search` keeps its nodes in git, which is not on the PATH. Install it.")
        environment = {"GIT_DIR": str(self.folder), "GIT_CONFIG_NOSYSTEM": "1", "PATH": os.environ.get("PATH", "")}
        done = subprocess.run([git, *arguments], input=stream, env=environment, capture_output=True)
        if done.returncode:
            problem = one_line(done.stderr.decode(errors="replace"))
            raise MadeError(f"git failed in {self.folder} ({problem}). Check the folder and the disk.")
        return done.stdout


def _branch(node: int) -> str:
    return f"refs/heads/nodes/{node}"


def _data(content: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(content), content)


def _quoted(name: str) -> bytes:
    return b'"%s"' % b"".join(b"\\%03o" % byte for byte in name.encode())
