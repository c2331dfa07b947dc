"""A server on loopback that says what a test tells it to, in OpenAI's, Anthropic's or Gemini's protocol."""

import json
import time
from http.server import BaseHTTPRequestHandler

from helpers import LoopbackServer


def fields(**values):
    """A reply in the format of DSPy's chat adapter."""
    texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()}
    sections = {"reasoning": "It seems wise.", **texts, "completed": ""}
    return "\n\n".join(f"[[ ## {name} ## ]]\n{text}" for name, text in sections.items())


def act(action, **arguments):
    return fields(action=action, arguments=arguments)


class Cut(str):
    """A reply that ran into the length limit."""


class ScriptedLlm(LoopbackServer):
    """Each request takes the next of `script`, and then `default`.

    An item is a reply, a (status, message) pair, seconds to hang for, or a function from the prompt to one of those.
    Every reply counts as 100 tokens in and 10 out.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.default, self.requests, self.keys = [], "I would rather not.", [], []
        self.envelopes = []  # each request's path and headers, as one text
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.settings = {"model": "openai/scripted", "api_base": self.url}
        self.words = [f"llm.{key}={value}" for key, value in self.settings.items()]

    @property
    def prompts(self):
        return ["\n".join(message["content"] for message in request["messages"]) for request in self.requests]


def _answer(path, model, text):
    is_cut = isinstance(text, Cut)
    if path.endswith("/messages"):
        reason = "max_tokens" if is_cut else "end_turn"
        usage = {"input_tokens": 100, "output_tokens": 10}
        content = [{"type": "text", "text": text}]
        return {"id": "1", "model": model, "content": content, "stop_reason": reason, "usage": usage}
    if ":generateContent" in path:
        candidate = {"content": {"parts": [{"text": text}]}, "finishReason": "MAX_TOKENS" if is_cut else "STOP"}
        return {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 10}}
    reason = "length" if is_cut else "stop"
    choice = {"index": 0, "finish_reason": reason, "message": {"role": "assistant", "content": text}}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    return {"id": "1", "model": model, "choices": [choice], "usage": usage}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request)
        server.keys.append(self.headers["Authorization"])
        server.envelopes.append(f"{self.path}\n{self.headers}")
        item = server.script.pop(0) if server.script else server.default
        item = item(request["messages"][-1]["content"]) if callable(item) else item
        if isinstance(item, float):
            time.sleep(item)
            return
        if isinstance(item, tuple):
            status, body = item[0], {"error": {"message": item[1]}}
        else:
            status, body = 200, _answer(self.path, request.get("model"), item)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data := json.dumps(body).encode())))
        if status == 429:
            self.send_header("Retry-After", "0.02")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
