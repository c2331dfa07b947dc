"""Ending what a process has started."""

import contextlib

import psutil


def kill_children(process_id: int | None = None) -> None:
    """By default, those of this process."""
    with contextlib.suppress(psutil.Error):
        for child in psutil.Process(process_id).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                child.kill()
