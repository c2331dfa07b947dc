"""`frontier-v1`: the best crystals of a long search by MADE's own generators. docs/tracks.md describes the search."""

from typing import Any

from made.config import catalog
from made.crystals import System, system_name
from made.io import Library, Listing, open_library

NAME = "frontier-v1"
FOLDER = catalog.shipped_file("track", NAME)
SUFFIX = ".extxyz.gz"


def find(system: System) -> tuple[list[Listing], dict[str, Any]]:
    """Each system was searched by itself, so it takes nothing from another's file."""
    path = FOLDER / f"{system_name(system)}{SUFFIX}"
    return open_library(path).within(system) if path.exists() else [], {}


def library() -> Library:
    return open_library(FOLDER)
