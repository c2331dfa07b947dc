"""The tokens of a game of 12 queries over MCP: the instructions, the list of tools, and every request and reply.

    python benchmarks/game_tokens.py TOKENIZER.json OUT [key=value ...]

It needs `tokenizers<1`. Before each query, the client generates candidates of two formulas, screens them, and takes
the first that is listed. It asks for the state at the start and half way.
"""

import json
import os
import re
import sys
from collections import Counter

import anyio
from mcp import ClientSession, StdioServerParameters, stdio_client
from tokenizers import Tokenizer

GAME = ["frontier-v1-dev", "systems=[Ba-Nb-O]", "budget=12", "episodes=1"]
FORMULAS = ["BaNbO3", "BaNb2O6", "Ba2NbO4", "Ba2Nb2O7", "Ba3Nb2O8", "Ba2Nb2O6", "Ba4Nb2O9", "Ba2Nb4O12"]


async def main(tokenizer_file, out, *words):
    tokenizer = Tokenizer.from_file(tokenizer_file)
    tokens = Counter()
    command = ["-m", "made", "mcp", *GAME, f"out={out}", *words]
    server = StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as client:

        async def call(tool, **arguments):
            reply = (await client.call_tool(tool, arguments)).content[0].text
            tokens[tool] += len(tokenizer.encode(json.dumps({"tool": tool, **arguments}) + reply))
            return reply

        instructions = (await client.initialize()).instructions
        listed = [[each.name, each.description, each.input_schema] for each in (await client.list_tools()).tools]
        tokens["instructions and tools"] = len(tokenizer.encode(instructions + json.dumps(listed)))
        for step in range(12):
            if step % 6 == 0:
                await call("state")
            await call("generate", formulas=[FORMULAS[(2 * step + each) % len(FORMULAS)] for each in (0, 1)], count=3)
            best = re.search(r"Candidate (\d+)", await call("screen"))
            await call("submit", candidate=int(best[1]))
    print(f"{tokens.total():,} tokens:", ", ".join(f"{count:,} for {part}" for part, count in tokens.items()))


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
