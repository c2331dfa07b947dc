"""`made train`"""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from made._utils import optional
from made.config import catalog
from made.config.overrides import settings_from, with_overrides

DEFAULT_SIZE = "cpu"


def main(arguments: Namespace) -> int:
    {"maskgxt": _maskgxt, "rl": _agent}[arguments.model](arguments.words)
    return 0


def _maskgxt(words: Sequence[str]) -> None:
    from made.models.maskgxt.settings import MODEL_FILE, MaskGxtTraining
    from made.models.maskgxt.training.run import train

    settings = MaskGxtTraining.parse(training_values(words))
    check = train(settings).history[-1]["check"]
    print(f"The best weights, from epoch {check['epochs']:.1f}, are in {settings.out / MODEL_FILE}.")
    print(f"Validation: match rate {check['match_rate']:.1%}, METRe {check['metre']:.1%}. The curves are beside them.")


def _agent(words: Sequence[str]) -> None:
    from made.rl.settings import AgentTraining

    settings = AgentTraining.parse(settings_from(words))
    optional.raise_if_any(optional.missing("rl", "Training an agent"))
    from made.rl.training import train

    curve = train(settings)
    first = curve[0]
    last = curve[-1]
    stage = "planner" if settings.env == "composition" else "selector"
    print(f"Discoveries an episode: {first['discoveries']:.1f} at first, {last['discoveries']:.1f} at the end.")
    print(f"The agent and its curve are in {settings.out}. In a policy, it is `{stage}: {{type: agent, path: ...}}`.")


def training_values(words: Sequence[str]) -> dict[str, Any]:
    """A size or a file, then changes to it. A file starts from the size that its `type` names."""
    named = bool(words) and "=" not in words[0]
    spec: Any = words[0] if named else DEFAULT_SIZE
    if catalog.is_yaml_path(spec):
        spec = {"type": DEFAULT_SIZE} | catalog.load("maskgxt size", spec)
    return with_overrides(catalog.expand("maskgxt size", spec), words[named:])
