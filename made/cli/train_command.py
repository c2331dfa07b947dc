"""`made train`"""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from made import catalog
from made.maskgxt.settings import MODEL_FILE, Training
from made.maskgxt.training import train
from made.runs.overrides import with_overrides

DEFAULT_SIZE = "cpu"


def main(arguments: Namespace) -> int:
    settings = Training.parse(training_values(arguments.words))
    check = train(settings).history[-1]["check"]
    print(f"The best weights, from epoch {check['epochs']:.1f}, are in {settings.out / MODEL_FILE}.")
    print(f"Validation: match rate {check['match_rate']:.1%}, METRe {check['metre']:.1%}. The curves are beside them.")
    return 0


def training_values(words: Sequence[str]) -> dict[str, Any]:
    """A size or a file, then changes to it. A file starts from the size that its `type` names."""
    named = bool(words) and "=" not in words[0]
    spec: Any = words[0] if named else DEFAULT_SIZE
    if catalog.is_yaml_path(spec):
        spec = {"type": DEFAULT_SIZE} | catalog.load("maskgxt size", spec)
    return with_overrides(catalog.expand("maskgxt size", spec), words[named:])
