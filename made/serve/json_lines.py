"""`made play`: a request on each line of the input, and a reply on each line of the output."""

import json
from collections.abc import Iterator
from typing import BinaryIO, TextIO

from made.policies.llm.tools import MAX_REQUEST_CHARACTERS
from made.serve.outside_run import OutsideRun, Reply

NOT_A_REQUEST = 'A request is one JSON object on one line, such as {"structure": "..."} or {"tool": "state"}.'


def serve(run: OutsideRun, requests: BinaryIO, replies: TextIO) -> bool:
    """Until the input ends, or every episode is finished. Returns whether they are."""

    def send(reply: Reply) -> bool:
        print(json.dumps(reply, separators=(",", ":")), file=replies, flush=True)
        return bool(reply.get("done"))

    return send(run.handle("state", {})) or any(send(_reply(run, line)) for line in _lines(requests))


def _lines(requests: BinaryIO) -> Iterator[bytes]:
    """Of a line that is too long, no more is held than shows that."""
    while line := requests.readline(MAX_REQUEST_CHARACTERS + 1):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = requests.readline(MAX_REQUEST_CHARACTERS)
        if line.strip():
            yield line


def _reply(run: OutsideRun, line: bytes) -> Reply:
    if len(line) > MAX_REQUEST_CHARACTERS:
        return {"error": f"A line may have {MAX_REQUEST_CHARACTERS:,} bytes."}
    try:
        request = json.loads(line)
    except (ValueError, RecursionError):
        request = None
    if not isinstance(request, dict):
        return {"error": NOT_A_REQUEST}
    return run.handle(request.pop("tool", "submit"), request)
