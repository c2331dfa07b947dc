"""`made play` and `made mcp`, beside a sweep and the wrapper."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import ase.io
import gymnasium
import pandas as pd
import pytest
from helpers import QUICK, b1, b2, l12

import made
from made import records
from made.crystals import Crystal
from made.io.text import poscar
from made.serve import json_lines
from made.serve.outside_run import opened_run

pytestmark = pytest.mark.slow

TEXTS = [
    "NiAl Pm-3m a=2.89; Ni 1a; Al 1b",
    poscar(Crystal.of(l12())),
    "no crystal",
    Crystal.of(b1()).structure.to(fmt="cif"),
]
REQUESTS = [{"tool": "add", "structure": TEXTS[0]}, {"tool": "screen"}]
REQUESTS += [{"structure": text} for text in TEXTS]
WORDS = [*QUICK, "budget=4"]
OWN_ORACLE = [word for word in WORDS if not word.startswith("oracle=")]
NOISY = """
import ctypes, os
from ase.calculators.emt import EMT

class Noisy(EMT):
    def calculate(self, *arguments):
        os.write(1, b"unbuffered")
        ctypes.CDLL(None).puts(b"flushed at exit")
        super().calculate(*arguments)
"""
WAITING = """
import pathlib, time
from ase.calculators.emt import EMT

pathlib.Path("imported").touch()

class Waiting(EMT):
    def calculate(self, *arguments):
        while pathlib.Path("wait").exists():
            time.sleep(0.05)
        super().calculate(*arguments)
"""
SCORES = ["discoveries", "msun", "audc", "hull_gain", "ok", "invalid"]


class Texts:
    """Like each other player here, it screens its first structure with the surrogate."""

    def __init__(self, force_calls):
        self.force_calls = force_calls

    def propose(self, state):
        if state.step == 1:
            calculator = made.oracles.load("sevennet-0").calculator()
            for index in range(self.force_calls):
                calculator.get_potential_energy(b2(a=2.8 + index / 1000))
        return TEXTS[state.step - 1]


def played(words, *requests):
    lines = b"".join(each if isinstance(each, bytes) else json.dumps(each).encode() + b"\n" for each in requests)
    with opened_run(words) as run:
        json_lines.serve(run, io.BytesIO(lines), replies := io.StringIO())
    return [json.loads(line) for line in replies.getvalue().splitlines()]


def through_play(out):
    """It is killed after two queries, and started again."""
    command = [sys.executable, "-m", "made", "play", *WORDS, "name=play", f"out={out}"]
    for first in (0, 2):
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            assert json.loads(process.stdout.readline())["state"]["step"] == first + 1
            for request in REQUESTS[:4] if not first else REQUESTS[4:]:
                print(json.dumps(request), file=process.stdin, flush=True)
                reply = json.loads(process.stdout.readline())
            if not first:
                process.kill()
    assert reply["done"] and process.returncode == 0


def through_mcp(out):
    import anyio
    from mcp import ClientSession, StdioServerParameters, stdio_client

    async def play():
        words = ["-m", "made", "mcp", *WORDS, "name=mcp", f"out={out}"]
        server = StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))
        async with stdio_client(server, errlog=sys.__stderr__) as streams, ClientSession(*streams) as client:
            await client.initialize()
            assert {"state", "generate", "screen", "submit"} <= {
                tool.name for tool in (await client.list_tools()).tools
            }
            assert (await client.call_tool("submit", {"candidate": 7})).is_error
            assert "Candidate 1" in (await client.call_tool("add", {"structure": TEXTS[0]})).content[0].text
            assert "eV/atom" in (await client.call_tool("screen", {})).content[0].text
            return [await client.call_tool("submit", {"structure": text}) for text in TEXTS]

    assert anyio.run(play)[-1].structured_content["done"]


def stored(folder):
    (path,) = Path(folder).glob("episodes/*/*/*.jsonl")
    return records.read(path)


def test_every_way_to_play_writes_the_same_record():
    pytest.importorskip("mcp")
    through_play("play")
    through_mcp("mcp")
    policy = Texts(stored("play").costs[0].surrogate_force_calls)
    made.run(*WORDS, policies={"Texts": policy}, launcher="debug", out="sweep")
    env = gymnasium.make(
        "made/Discovery-v0", system="Al-Ni", oracle="sevennet-0", known="elements", max_atoms=6, budget=4
    )
    env = made.envs.RecordEpisodes(env, "wrapper", policy="wrapper")
    env.reset(seed=0)
    reward = sum(env.step(policy.propose(env.unwrapped.state))[1] for _ in TEXTS)
    results = made.load_results("sweep", "wrapper", "play", "mcp")
    scores = results.episodes.set_index("policy")
    assert list(scores.index) == ["Texts", "wrapper", "play", "mcp"] and not results.warnings
    assert len(scores[SCORES].drop_duplicates()) == 1 and scores["discoveries"]["Texts"] == reward > 0
    assert made.verify("sweep", "wrapper", "play", "mcp") == []

    def contents(record):
        queries = [
            query.to_json() | {"evaluation": query.evaluation.to_json() | {"seconds": 0}} for query in record.queries
        ]
        costs = [
            (cost.surrogate_force_calls, cost.policy_seconds > 0, cost.environment_seconds > 0) for cost in record.costs
        ]
        return record.known.to_json(), queries, costs, record.measures

    first, *others = (contents(stored(folder)) for folder in ("sweep", "wrapper", "play", "mcp"))
    assert others == [first] * 3 and first[3] and first[2] == [(policy.force_calls, True, True)] + [(0, True, True)] * 3
    assert policy.force_calls > 0


def test_what_native_code_writes_to_stdout_is_not_among_the_replies():
    Path("noisy.py").write_text(NOISY)
    command = [
        sys.executable,
        "-m",
        "made",
        "play",
        *OWN_ORACLE,
        "oracle={calculator:./noisy.py:Noisy}",
        "budget=1",
        "out=out",
    ]
    done = subprocess.run(
        command, input=json.dumps({"structure": TEXTS[0]}), capture_output=True, text=True, check=True
    )
    assert [json.loads(line)["done"] for line in done.stdout.splitlines()] == [False, True]
    assert "unbuffered" in done.stderr and "flushed at exit" in done.stderr


def test_mcp_starts_before_it_loads_reports_progress_and_spends_nothing_on_a_cancelled_call():
    anyio = pytest.importorskip("anyio")
    mcp = pytest.importorskip("mcp")
    Path("waiting.py").write_text(WAITING)
    words = ["-m", "made", "mcp", *OWN_ORACLE, "oracle={calculator:./waiting.py:Waiting}", "out=out"]
    server = mcp.StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))

    async def play():
        async with mcp.stdio_client(server, errlog=sys.__stderr__) as streams, mcp.ClientSession(*streams) as client:
            await client.initialize()
            assert not Path("imported").exists()
            before = (await client.call_tool("state", {})).structured_content
            Path("wait").touch()
            with anyio.CancelScope() as scope:

                async def give_up(*_):
                    scope.cancel()

                await client.call_tool("submit", {"structure": TEXTS[0]}, progress_callback=give_up)
            assert scope.cancelled_caught
            await client.list_tools()  # by its reply, the server has the cancellation too
            Path("wait").unlink()
            assert (await client.call_tool("state", {})).structured_content == before
            assert not stored("out").queries and not stored("out").requests
            await client.call_tool("submit", {"structure": TEXTS[1]})

    anyio.run(play)
    assert [query.formula for query in stored("out").queries] == ["AlNi3"]
    code = "import sys, made.cli.serve, made.serve.mcp_server; assert not {'pymatgen', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_folder_has_no_reference_while_an_episode_is_left():
    ase.io.write("hidden.extxyz", [l12()])
    words = [*WORDS, "reference=hidden.extxyz", "budget=1", "episodes=2", "out=out"]
    submit = {"structure": TEXTS[0]}

    def has_reference():
        return [bool(records.read(path).reference) for path in records.record_paths(Path("out"))]

    played(words, submit)
    assert has_reference() == [False, False] and len(made.load_results("out").episodes) == 1
    played(words, submit)
    assert has_reference() == [True, True] and made.verify("out") == []
    played([*words, "episodes=3"])
    assert has_reference() == [False] * 3
    played([*words, "episodes=3"], submit)
    assert made.load_results("out").episodes["gap_closed"].notna().tolist() == [True] * 3


def test_a_line_that_is_not_a_request_costs_nothing():
    lines = [
        b"hello\n",
        b"[1]\n",
        b"\xff\xfe\x00\n",
        b"[" * 100_000 + b"\n",
        b"x" * 900_000 + b"\n",
        b'{"candidate": NaN}\n',
    ]
    lines += [
        {},
        {"structure": 3},
        {"strucure": "x"},
        {"tool": "open('ran','w')"},
        {"tool": ["state"]},
        {"candidate": 1},
    ]
    lines += [{"tool": "add", "structure": "CuAu 221; Cu 1a; Au 1b"}, {"tool": "generate", "formulas": ["Al9Ni9"]}]
    first, *errors, last = played([*WORDS, "out=out"], *lines, b"\r\n", b'\xef\xbb\xbf{"tool": "state"}\r\n')
    assert len(errors) == len(lines) and all(set(each) == {"error"} for each in errors) and last == first


def test_a_kill_loses_no_candidate_or_pending_query_and_returns_no_force_call():
    words = [*WORDS, "batch=2", "surrogate_budget=150"]
    generate = {"tool": "generate", "formulas": ["Al2Ni2", "AlNi3"], "count": 3}
    requests = [generate, {"tool": "screen"}, {"candidate": 2}, {"candidate": 1}, {"tool": "screen"}, {"candidate": 3}]
    requests += [{"tool": "candidates"}, {"structure": TEXTS[0]}]
    whole = played([*words, "out=whole"], *requests)
    for request, expected in zip(requests, whole[1:], strict=True):
        reply = played([*words, "out=cut"], request)[1]
        assert [reply.get(key) for key in ("text", "state", "error")] == [
            expected.get(key) for key in ("text", "state", "error")
        ]
    columns = ["formula", "e_above_hull", "surrogate_force_calls"]
    cut, fresh = (made.load_results(out).queries[columns] for out in ("cut", "whole"))
    pd.testing.assert_frame_equal(cut, fresh)
    assert 0 < cut["surrogate_force_calls"].sum() <= 150 and whole[3]["results"] == []


def test_on_a_track_the_reference_is_not_shown_and_episodes_follow_each_other():
    words = ["frontier-v1-dev", "systems=[Ba-Nb-O]", "oracle=sevennet-0", "budget=1", "out=out"]
    _, state, first, second = played(
        words, {"tool": "state", "structures": True}, *[{"structure": "BaO 225; Ba 4a; O 4b"}] * 3
    )
    assert (first["episode_done"], first["state"]["episode"], first["done"], second["done"]) == (True, 1, False, True)
    hidden = made.load_results("out").targets["formula"]
    assert len(hidden) and not [formula for formula in hidden if formula in json.dumps([state, first, second])]
    assert played(words) == [{"state": None, "done": True}]


def test_a_pool_is_played_and_wrong_keys_are_refused():
    words = ["pool=quickstart", "systems=[Sm-Y-Zr]", "budget=1", "episodes=1", "out=out"]
    formula = made.load_pool("quickstart").candidates("Sm-Y-Zr")[0].formula
    replies = played(words, {"tool": "generate", "formulas": [formula]}, {"tool": "screen"}, {"candidate": 1})
    assert replies[-1]["results"][0]["status"] == "ok" and Path("out/plan.json").exists()
    with pytest.raises(made.MadeError, match="`name` gives its label"):
        played([*words, "policies=[random]"])
