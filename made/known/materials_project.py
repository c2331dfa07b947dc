"""`known=mp`: Materials Project, live, through mp-api. Answers are cached for each version of the database."""

import os
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from urllib.parse import urlsplit

from made._utils import notice, optional
from made._utils.downloads import Transient, is_reachable, with_retries
from made.crystals import Crystal, System, system_name
from made.errors import MadeError, describe
from made.io import Library, Listing

THERMO_TYPE = "GGA_GGA+U"  # the paper's. mp-api's own default has changed between releases.
KEY_LENGTH = 32
MAX_ELEMENTS = 9
GET_A_KEY = "Get a free one at https://materialsproject.org/api and export it as MP_API_KEY"
WITHOUT_KEY = "or use known=mp-snapshot, which needs none."

T = TypeVar("T")


def missing_requirements(systems: Sequence[System]) -> list[str]:
    problems = optional.missing("mp", "known=mp")
    if not _key():
        problems.append(f"known=mp needs a Materials Project key. {GET_A_KEY}, {WITHOUT_KEY}")
    elif len(_key()) != KEY_LENGTH:
        problems.append(f"MP_API_KEY has {len(_key())} characters, and a key has {KEY_LENGTH}. {GET_A_KEY}.")
    if not is_reachable(f"{_endpoint()}heartbeat"):
        problems.append(
            f"known=mp needs {urlsplit(_endpoint()).hostname}, which cannot be reached. "
            "Check the network, or give known= a file of structures."
        )
    if too_large := [system_name(system) for system in systems if len(system) > MAX_ELEMENTS]:
        problems.append(f"known=mp takes up to {MAX_ELEMENTS} elements, and {too_large[0]} has more. Use mp-snapshot.")
    return problems


def find(system: System) -> tuple[list[Listing], dict[str, Any]]:
    from mp_api.client import MPRester

    def fetch() -> Library:
        entries = client.get_entries_in_chemsys(list(system), additional_criteria={"thermo_types": [THERMO_TYPE]})
        if not entries:
            raise Transient("the reply held no entries")
        listings = (Listing(str(e.entry_id), Crystal.of(e.structure), float(e.energy_per_atom)) for e in entries)
        return Library.of(sorted(listings, key=lambda listing: (listing.label, listing.crystal.key)))

    def download() -> Library:
        notice(f"Fetching {system_name(system)} from Materials Project {client.db_version}.")
        return _asking(fetch, f"for {system_name(system)}")

    options = {"endpoint": _endpoint(), "use_document_model": False, "mute_progress_bars": True}
    with _asking(lambda: MPRester(_key(), **options), "for its version") as client:
        if not client.db_version:
            raise MadeError(f"Materials Project would not give its database version. Try later, {WITHOUT_KEY}")
        details = {"database_version": client.db_version, "thermo_type": THERMO_TYPE}
        return Library.cached([_endpoint(), details, system], download).within(system), details


def _asking(request: Callable[[], T], what: str) -> T:
    """mp-api retries a few kinds of failure for under a second. This retries the rest, and for longer."""

    def attempt() -> T:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return request()
        except Transient:
            raise
        except Exception as error:
            if re.search(r"status code 40[13]\b", str(error)):
                raise MadeError(f"Materials Project rejected the key in MP_API_KEY. {GET_A_KEY}.") from None
            raise Transient(describe(error)) from None

    return with_retries(attempt, f"Asking Materials Project {what}", "Try later, or use known=mp-snapshot.")


def _key() -> str:
    return os.environ.get("MP_API_KEY", "").strip()


def _endpoint() -> str:
    return (os.environ.get("MP_API_ENDPOINT") or "https://api.materialsproject.org").rstrip("/") + "/"
