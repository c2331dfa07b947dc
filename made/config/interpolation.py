"""`${...}` in settings. OmegaConf fills them in, with Hydra's resolvers such as `${now:%Y-%m-%d}`."""

import re
from datetime import datetime
from typing import Any

from hydra.core.utils import setup_globals
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from made.errors import MadeError


def filled_in(values: dict[str, Any], now: datetime) -> Any:
    """Every variant of a sweep is given the same time, so that they share a folder."""
    setup_globals()
    OmegaConf.register_new_resolver("now", lambda pattern: now.strftime(pattern), replace=True)
    try:
        config = OmegaConf.create(values, flags={"allow_objects": True})
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise MadeError(f"Cannot fill in `{error.full_key}`: {str(error).splitlines()[0]}") from None
    finally:
        setup_globals()


def names_used(values: object) -> set[str]:
    """The top-level keys that some value refers to."""
    return set(re.findall(r"\$\{\s*(?:oc\.[\w.]+:\s*)?\.*([\w-]+)", repr(values)))
