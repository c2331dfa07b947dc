"""Workers as Ray actors. Importing this imports Ray."""

import contextlib
import logging
import os
import pickle
import queue
import socket
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import psutil

import made
from made._utils.workers import POLL_SECONDS, Worker, WorkerLost, WorkerPool, become_worker, memory_of, serve
from made.errors import MadeError, describe
from made.runner.launchers.settings import Launcher

PROXY_VARIABLES = ("http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY")

Environment = Mapping[str, str | None]


@contextlib.contextmanager
def ray_pool(
    launcher: Launcher, count: int | None, environment: Environment, runtime_env: dict[str, Any]
) -> Iterator[WorkerPool]:
    """As many workers as the cluster has room for, unless `count` says. They are given `environment`."""
    with contextlib.ExitStack() as stack:
        if not launcher.address:
            environment = {name: os.environ.get(name) for name in PROXY_VARIABLES} | dict(environment)
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system: listen on loopback alone
        import ray

        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            _connect(launcher, count, runtime_env, stack)
        resources = ray.cluster_resources()
        wanted = {"CPU": launcher.cpus, "GPU": launcher.gpus}
        room = min(int(resources.get(name, 0) // amount) for name, amount in wanted.items() if amount)
        if not room and not count:
            raise MadeError(
                f"The Ray cluster has no room for a worker with launcher.cpus={launcher.cpus} and "
                f"launcher.gpus={launcher.gpus:g}. Ask for less, or give `workers` to wait for it to grow."
            )
        workers = [RayWorker(launcher, environment) for _ in range(count or room)]
        yield stack.enter_context(contextlib.closing(WorkerPool(workers)))


def _connect(launcher: Launcher, count: int | None, runtime_env: dict[str, Any], stack: contextlib.ExitStack) -> None:
    import ray

    try:
        if launcher.address:
            _check_reachable(launcher.address)
            ray.init(launcher.address, logging_level=logging.ERROR, runtime_env=runtime_env)
        else:
            with _without_probes(stack.enter_context(socket.socket())):
                ray.init(
                    "local",
                    num_cpus=count and count * launcher.cpus,
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                    runtime_env=runtime_env,
                )
    except (OSError, RuntimeError, ValueError) as error:
        where = f"join the Ray cluster at {launcher.address}" if launcher.address else "start Ray"
        raise MadeError(f"Cannot {where} ({describe(error)}). Check launcher.address and `ray status`.") from None


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for many minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if port.isdigit():
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()


@contextlib.contextmanager
def _without_probes(closed: socket.socket) -> Iterator[None]:
    """Even with its statistics off, Ray asks the cloud metadata services where it is. A dead proxy stops that."""
    closed.bind(("127.0.0.1", 0))
    proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
    changes = dict(zip(PROXY_VARIABLES, (proxy, proxy, "127.0.0.1", "127.0.0.1"), strict=True))
    changes["RAY_USAGE_STATS_ENABLED"] = "0"
    before = {name: os.environ.get(name) for name in changes}
    _set_environment(changes)
    try:
        yield
    finally:
        _set_environment(before)


def _set_environment(values: Environment) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


class RayWorker(Worker):
    limits: Launcher

    def __init__(self, launcher: Launcher, environment: Environment) -> None:
        super().__init__(launcher)
        self._environment = environment
        self._actor: Any = None

    def is_ready(self) -> bool:
        import ray

        if self._actor is None:
            resources = {"num_cpus": self.limits.cpus, "num_gpus": self.limits.gpus}
            self._actor = ray.remote(Actor).options(**resources).remote()
            self._starting = self._actor.start.remote(self.limits.cpus, self._environment)
        if not ray.wait([self._starting], timeout=POLL_SECONDS)[0]:
            return False
        if (version := self._get(self._starting)) != made.__version__:
            raise MadeError(f"A Ray node has MADE {version}, not {made.__version__}. Install the same on every node.")
        return True

    def send(self, message: object) -> None:
        self._live().send.remote(pickle.dumps(message))

    def receive(self, seconds: float) -> tuple[object, int]:
        data, memory_bytes = self._get(self._live().receive.remote(seconds))
        return data and pickle.loads(data), memory_bytes

    def stop(self) -> None:
        import ray

        actor = self._actor
        self._actor = None
        if actor is not None:
            ray.kill(actor)

    def _live(self) -> Any:
        if self._actor is None:
            raise WorkerLost("its Ray worker was stopped")
        return self._actor

    def _get(self, reference: Any) -> Any:
        import ray

        try:
            return ray.get(reference, timeout=self.limits.timeout_seconds)
        except ray.exceptions.RayError as error:
            raise WorkerLost(f"its Ray worker was lost ({describe(error)[:300]})") from None


class Actor:
    """Tasks run in a thread, so that the actor can be asked for messages meanwhile."""

    def start(self, cpus: int, environment: Environment) -> str:
        become_worker(cpus)
        _set_environment(environment)
        self._inbox: queue.Queue[bytes] = queue.Queue()
        self._outbox: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self._serve, daemon=True).start()
        return made.__version__

    def send(self, data: bytes) -> None:
        self._inbox.put(data)

    def receive(self, seconds: float) -> tuple[bytes | None, int]:
        try:
            return self._outbox.get(timeout=seconds), 0
        except queue.Empty:
            return None, memory_of(psutil.Process())

    def _serve(self) -> None:
        try:
            serve(lambda: pickle.loads(self._inbox.get()), lambda message: self._outbox.put(pickle.dumps(message)))
        finally:
            os._exit(1)  # the driver must hear of it now, not at its time limit
