"""Nequix-OAM (Koker et al., arXiv:2601.07742; MIT licence), or another Nequix of its form, on MADE's engine."""

import functools
from pathlib import Path

from made._utils import array_files, cache_folder, file_hash
from made.errors import MadeError, describe
from made.oracles.engine.network import Network
from made.oracles.potential import Potential
from made.oracles.potentials import on_engine
from made.oracles.potentials.loading import NEQUIX_WEIGHTS
from made.oracles.settings import OracleSettings


def load(settings: OracleSettings) -> Potential:
    path = Path(settings.weights).expanduser() if settings.weights else NEQUIX_WEIGHTS.fetch()
    sha256 = file_hash(path)
    if settings.model == "nequix-oam" and f"sha256:{sha256}" != NEQUIX_WEIGHTS.checksum:
        raise MadeError(
            f"{path} is not the published Nequix-OAM: it is cut short, damaged or another model. "
            f"Fetch {NEQUIX_WEIGHTS.origin} again. For Nequix weights of your own, use the oracle `nequix`."
        )
    identity = {"model": settings.model, "weights_sha256": sha256, "precision": "float32"}
    if settings.engine != "stock" and settings.device in {"auto", "cpu"}:
        return on_engine.compiled_potential(_network(path, sha256), identity, settings)
    return on_engine.torch_network_potential(_arrays(path, sha256), identity, settings)


@functools.lru_cache(maxsize=4)
def _network(path: Path, sha256: str) -> Network:
    return Network(_arrays(path, sha256))


def _arrays(path: Path, sha256: str) -> on_engine.Arrays:
    def exported() -> on_engine.Arrays:
        from made.oracles.engine.from_nequix import export

        try:
            return export(path)
        except (ValueError, EOFError, KeyError, TypeError, AttributeError, MemoryError) as error:
            raise MadeError(
                f"{path} is not a whole Nequix model that MADE can run ({describe(error)}). "
                "Give oracle.weights a .nqx file with the architecture of Nequix-OAM."
            ) from error

    return array_files.cached(
        cache_folder("engine") / f"nequix-{sha256[:16]}-v{on_engine.ENGINE_VERSION}.npz", exported
    )
