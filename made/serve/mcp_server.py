"""`made mcp`: the same requests as MCP tools, over stdio. Importing this imports the MCP SDK."""

import inspect
import json
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

import made
from made.errors import RunStopped
from made.serve.outside_run import OutsideRun
from made.serve.tools import TOOLS

INSTRUCTIONS = """\
Find new stable crystals on a small budget of queries. A query counts when its structure relaxes to a crystal that is
not yet known and lies on or near the convex hull, and counts for more the further it lowers the hull. Call `state`
first. `generate` or `add` candidates, `screen` them, and `submit` the best. Go on until a reply says `done`."""
STOPPED = "A submission is kept, so call `state` before making it again."


def serve(run: OutsideRun) -> None:
    anyio.run(_serve, run)


async def _serve(run: OutsideRun) -> None:
    one_at_a_time = anyio.CapacityLimiter(1)

    async def list_tools(context: Any, parameters: Any) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(name=name, description=inspect.getdoc(tool), input_schema=tool.model_json_schema())
                for name, tool in TOOLS.items()
            ]
        )

    async def call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            # In a thread, so that the client's pings are answered during a relaxation.
            reply = await anyio.to_thread.run_sync(run.handle, call.name, call.arguments or {}, limiter=one_at_a_time)
        except RunStopped as error:
            reply = {"error": f"{error} {STOPPED}"}
        text = types.TextContent(type="text", text=json.dumps(reply))
        return types.CallToolResult(content=[text], structured_content=reply, is_error="error" in reply)

    server = Server(
        "made", version=made.__version__, instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )
    async with stdio_server() as (requests, replies):
        await server.run(requests, replies, server.create_initialization_options())
