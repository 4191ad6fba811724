"""Scripted stand-ins for OpenAI's and Google's APIs, as in mock_model.py, and for all logins."""

import base64
import json

from rig import mock_model

SHELL_TOOLS = {"exec", "bash", "run_shell_command"}

# Codex returns after ten seconds, even if the command is still running.
CODEX_SCRIPT = """// @exec: {"yield_time_ms": 300000}
let result = await tools.exec_command({cmd: %s});
let output = result.output;
while (result.session_id != null) {
    result = await tools.write_stdin({session_id: result.session_id, chars: ""});
    output += result.output;
}
text(output);
"""


def token(**claims):
    """Codex reads the claims of its tokens, and checks no signature."""
    parts = (json.dumps({"alg": "none"}), json.dumps(claims), "dummy")
    return ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)


OPENAI_TOKEN = token(exp=4102444800, email="tester@example.org", **{
    "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "dummy"},
})
FIXED = {
    "/oauth/token": {"id_token": OPENAI_TOKEN, "access_token": OPENAI_TOKEN,
                     "refresh_token": "dummy", "expires_in": 3600},
    "/backend-api/wham/accounts/check": {"accounts": [{
        "id": "dummy",
        "workspace_backend_origin": "https://chatgpt.com",
        "account_routing_override": "NO_CONSTRAINT",
    }]},
    "/api/accounts/v1/user-auth-credential/whoami": {
        "email": "tester@example.org", "chatgpt_user_id": "dummy", "chatgpt_account_id": "dummy",
        "chatgpt_plan_type": "plus", "chatgpt_account_is_fedramp": False},
    "/token": {"access_token": "dummy-login", "refresh_token": "dummy", "expires_in": 3600},
    "/tokeninfo": {"scope": "", "expires_in": 3600},
    "/oauth2/v2/userinfo": {"email": "tester@example.org"},
    "/v1internal:loadCodeAssist": {"currentTier": {"id": "standard-tier"},
                                   "cloudaicompanionProject": "dummy"},
    "/api/hello": {},
    "/v1/oauth/hello": {},
    "/v1/oauth/token": {"access_token": "dummy-login", "refresh_token": "dummy",
                        "expires_in": 28800, "scope": "user:inference user:profile"},
}


class Handler(mock_model.Handler):
    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        if self.headers["Upgrade"]:
            self.respond(426, "{}")  # Codex then does without its WebSocket.
        elif path == "/v1/messages":
            self.answer_messages(json.loads(body))
        elif path.endswith("/responses"):
            self.answer_openai(json.loads(body))
        elif path.endswith(":streamGenerateContent"):
            self.answer_google(json.loads(body))
        else:
            self.respond(200 if path in FIXED else 404, json.dumps(FIXED.get(path, {})))

    do_GET = do_HEAD = do_POST = do_PUT = serve

    def next_command(self, request, tools, results):
        """Requests without a shell tool, as for a title, are not part of the conversation."""
        if not any(tool.get("name") in SHELL_TOOLS for tool in tools):
            return None
        entry = {
            "host": self.headers["Host"],
            "path": self.path,
            "credential": self.headers["x-goog-api-key"] or self.headers["authorization"],
            "tool_results": results,
            "request": request,
        }
        with open(self.options.log, "a") as log:
            log.write(json.dumps(entry) + "\n")
        return self.options.run[len(results)] if len(results) < len(self.options.run) else None

    def answer_openai(self, request):
        results = ["".join(part["text"] for part in mock_model.blocks(item["output"]))
                   for item in request["input"] if item.get("type", "").endswith("call_output")]
        # Codex offers one tool, which runs JavaScript that calls the others.
        scripted = [tool for item in request["input"]
                    for group in item.get("tools", []) for tool in group.get("tools", [])]
        command = self.next_command(request, scripted or request.get("tools", []), results)
        name = f"mock{len(results)}"
        deltas = []
        if command and scripted:
            script = CODEX_SCRIPT % json.dumps(command)
            item = {"type": "custom_tool_call", "call_id": name, "name": "exec", "input": script}
        elif command:
            item = {"type": "function_call", "call_id": name, "name": "bash",
                    "arguments": json.dumps({"command": command})}
        else:
            item = {"type": "message", "role": "assistant",
                    "content": [{"type": "output_text", "text": "DONE"}]}
            deltas = [{"type": "response.output_text.delta", "item_id": name, "delta": "DONE"}]
        place = {"output_index": 0, "item": {**item, "id": name, "status": "completed"}}
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        self.stream(
            {"type": "response.output_item.added", **place},
            *deltas,
            {"type": "response.output_item.done", **place},
            {"type": "response.completed", "response": {"id": name, "usage": usage}},
        )

    def answer_google(self, request):
        # With a Google login, the same request and answer each come in an envelope.
        inner = request.get("request", request)
        results = [json.dumps(part["functionResponse"]["response"])
                   for message in inner["contents"]
                   for part in message["parts"] if "functionResponse" in part]
        tools = [tool for group in inner.get("tools", []) for tool in group["functionDeclarations"]]
        command = self.next_command(request, tools, results)
        call = {"name": "run_shell_command", "args": {"command": command}}
        part = {"functionCall": call} if command else {"text": "DONE"}
        answer = {"candidates": [{"content": {"role": "model", "parts": [part]},
                                  "finishReason": "STOP"}]}
        self.stream(answer if inner is request else {"response": answer})

    def stream(self, *events):
        text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        self.respond(200, text, "text/event-stream")


if __name__ == "__main__":
    mock_model.main(Handler, __doc__)
