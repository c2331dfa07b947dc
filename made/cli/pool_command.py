"""`made pool`"""

from argparse import Namespace

from made.config.overrides import settings_from
from made.runner.pool_building import PoolSettings, build_pool


def main(arguments: Namespace) -> int:
    values = settings_from(arguments.words)
    for key in ("oracle", "surrogate", "generator"):  # so that `oracle.fmax=0.05` changes the default
        if isinstance(values.get(key), dict) and not values[key].keys() & {"type", "model", "calculator"}:
            values[key] = {"type": PoolSettings.model_fields[key].default} | values[key]
    build_pool(settings := PoolSettings.parse(values))
    print(f"The pool is in {settings.out}. Use it as pool={settings.out} in `made run` or `made train rl`.")
    return 0
