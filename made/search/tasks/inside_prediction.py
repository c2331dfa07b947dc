"""In the sandbox: train the candidate's generator, and write down what it predicts."""

import json
import os
from pathlib import Path

from made.csp.methods import ask

REQUEST = "request.json"
TRAINING = "train.extxyz"
MODEL = "model"
PREDICTIONS = "predictions.json"


def main() -> None:
    folder = Path.cwd()
    request = json.loads((folder / REQUEST).read_text())
    seed = int(os.environ["SEED"])
    import program

    if request["trains"] and hasattr(program, "train"):
        (folder / MODEL).mkdir(exist_ok=True)
        program.train(folder / TRAINING, folder / MODEL, request["minutes"], seed)
    answers = ask(program.Generator(), request["sets"], seed)
    plain = [[crystal.to_json() if crystal else None for crystal in each] for each in answers]
    (folder / PREDICTIONS).write_text(json.dumps(plain))


if __name__ == "__main__":
    main()
