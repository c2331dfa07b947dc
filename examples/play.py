"""A client that plays through the tools alone: before each query it draws candidates, screens them, and takes the best.

    python examples/play.py frontier-v2-dev name=script out=results/script

Its arguments are those of `made play`. A client in any other language writes the same lines.
"""

import json
import random
import re
import subprocess
import sys

rng = random.Random(0)
command = [sys.executable, "-m", "made", "play", *sys.argv[1:], "replies=short"]
with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as game:

    def call(tool=None, **arguments):
        if tool:
            print(json.dumps({"tool": tool, **arguments}), file=game.stdin, flush=True)
        reply = json.loads(game.stdout.readline() or sys.exit(game.wait()))
        return sys.exit(reply["error"]) if "error" in reply else reply

    reply = call()  # the game speaks first
    while not reply["done"]:
        if "elements" in reply["state"]:  # a new episode
            elements = reply["state"]["elements"]
        elif reply["results"] and (last := reply["results"][-1]).get("e_above_hull") == 0:
            # It is on the hull, so try another element on each of its sets of sites.
            for row in call("details", crystal=f"Q{last['step']}")["text"].splitlines()[2:]:
                sites = [int(atom) for atom in re.findall(r"(\d+) \(", row)]
                call("edit", crystal=f"Q{last['step']}", edit="substitute", sites=sites, element=rng.choice(elements))
        call("draw", count=40)
        call("screen")
        reply = call("submit", best=True)
        print(*reply["results"])
