"""`made mcp`: the same requests as MCP tools, over stdio. Clients soon give up on a server, so it loads lazily."""

import contextlib
import importlib
import itertools
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TextIO

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

import made
from made._utils import warn
from made.errors import MadeError, RunStopped, plain_file_errors

if TYPE_CHECKING:
    from made.serve.outside_run import OutsideRun, Reply

INSTRUCTIONS = """\
Find new stable crystals on a small budget of queries, which only `submit` spends. Call `state` first. Make numbered \
candidates, `screen` them, and `submit` the best. Go on until a reply says `done`."""
STOPPED = "A submission is kept, so call `state` before making it again."
PROGRESS_EVERY_SECONDS = 2


def serve(words: Sequence[str], replies: TextIO) -> None:
    with contextlib.ExitStack() as stack:
        tools = _Tools(words, stack)
        anyio.run(tools.serve, replies)
        tools.opened()  # so that wrong settings end the command with their error, even if no tool was called


class _Tools:
    def __init__(self, words: Sequence[str], stack: contextlib.ExitStack) -> None:
        self._words = words
        self._stack = stack
        self._run: OutsideRun | None = None
        self._one_at_a_time = anyio.Lock()

    async def serve(self, replies: TextIO) -> None:
        server = Server(
            "made",
            version=made.__version__,
            instructions=INSTRUCTIONS,
            on_list_tools=self._list,
            on_call_tool=self._call,
        )
        async with stdio_server(stdout=anyio.wrap_file(replies)) as (requests, responses):
            await server.run(requests, responses, server.create_initialization_options())

    @plain_file_errors()
    def opened(self) -> "OutsideRun":
        from made.serve.outside_run import opened_run

        self._run = self._run or self._stack.enter_context(opened_run(self._words, replies="short"))
        return self._run

    async def _list(self, context: Any, parameters: Any) -> types.ListToolsResult:
        tools = await anyio.to_thread.run_sync(importlib.import_module, "made.policies.llm.tools")
        return types.ListToolsResult(
            tools=[
                types.Tool(name=name, description=tools.description(name), input_schema=tools.schema(name))
                for name in tools.TOOLS
            ]
        )

    async def _call(self, context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        async with anyio.create_task_group() as group:
            group.start_soon(_report_progress, context, call.name)
            async with self._one_at_a_time:
                # In a thread, so that pings are answered. It is not interrupted: a cancelled call is undone at its end.
                reply = await anyio.to_thread.run_sync(self._reply, call)
                try:
                    await anyio.lowlevel.checkpoint()
                except anyio.get_cancelled_exc_class():
                    if self._run:
                        self._run.undo()
                    raise
            group.cancel_scope.cancel()
        text = types.TextContent(type="text", text=json.dumps(reply, separators=(",", ":")))
        return types.CallToolResult(content=[text], structured_content=reply, is_error="error" in reply)

    def _reply(self, call: types.CallToolRequestParams) -> "Reply":
        try:
            return self.opened().handle(call.name, call.arguments or {})
        except MadeError as error:
            warn(f"made: {error}")
            if not self._run:
                return {"error": str(error)}
            return {"error": self._run.for_agent(f"{error} {STOPPED}" if isinstance(error, RunStopped) else str(error))}


async def _report_progress(context: Any, tool: str) -> None:
    for seconds in itertools.count(PROGRESS_EVERY_SECONDS, PROGRESS_EVERY_SECONDS):
        await anyio.sleep(PROGRESS_EVERY_SECONDS)
        await context.session.report_progress(seconds, message=f"Still working on `{tool}`, after {seconds} s.")
