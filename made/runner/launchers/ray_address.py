"""Which Ray cluster to join."""

import importlib.util
import os
import socket
from typing import NamedTuple

from made.errors import MadeError
from made.runner.launchers.settings import Launcher

CONNECT_SECONDS = 10


class Address(NamedTuple):
    text: str
    source: str  # where the user gave it

    def check(self) -> None:
        """Raises OSError if nothing listens there: Ray itself would keep trying for many minutes."""
        if self.text == "auto":
            return
        scheme, _, place = self.text.rpartition("://")
        host, _, port = place.rpartition(":")
        if scheme not in {"", "ray", "http", "https"}:
            return  # a hosting service's own, which Ray hands to its package
        if scheme.startswith("http") or not host or not port.isdigit() or int(port) >= 2**16:
            raise MadeError(
                f"{self.source}={self.text} is not a Ray cluster's address. Give HOST:PORT (the head's, usually "
                "6379, and not the dashboard's), ray://HOST:PORT (usually 10001), auto or local."
            )
        if scheme and not importlib.util.find_spec("grpc"):
            raise MadeError(f"{self.source}={self.text} needs Ray's client. Run: pip install 'ray[client]'")
        socket.create_connection((host.strip("[]"), int(port)), timeout=CONNECT_SECONDS).close()


def address_to_join(launcher: Launcher) -> Address | None:
    """None to start a cluster here. The order is Ray's own, in which RAY_ADDRESS also stands for `auto`."""
    address = Address(launcher.address or "", "launcher.address")
    if address.text in {"", "auto"} and os.environ.get("RAY_ADDRESS"):
        address = Address(os.environ["RAY_ADDRESS"], "RAY_ADDRESS")
    return None if address.text in {"", "local"} else address
