"""A scripted stand-in for the Anthropic API: one Bash call for each --run, then "DONE".

It keeps no conversation: the number of tool results since the last prompt picks the next step.
Like the real service, it honours each refresh token only once.
"""

import argparse
import base64
import json
import ssl
import struct
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def tool_results(request):
    return [
        {
            "text": "".join(part.get("text", "") for part in blocks(block.get("content", ""))),
            "is_error": block.get("is_error", False),
        }
        for message in request.get("messages", [])
        for block in blocks(message["content"])
        if block["type"] == "tool_result"
    ]


def next_block(request, commands):
    step = len(tool_results(request))
    if not any(tool.get("name") == "Bash" for tool in request.get("tools", [])):
        return {"type": "text", "text": "ok"}
    if step >= len(commands):
        return {"type": "text", "text": "DONE"}
    # A JSON list names another tool and its input.
    name, call = (json.loads(commands[step]) if commands[step].startswith('["')
                  else ("Bash", {"command": commands[step]}))
    return {"type": "tool_use", "id": f"toolu_mock{step}", "name": name, "input": call}


def message_for(request, commands):
    block = next_block(request, commands)
    return {
        "id": f"msg_mock{len(request['messages'])}",
        "type": "message",
        "role": "assistant",
        "model": request.get("model", "mock"),
        "content": [block],
        "stop_reason": "tool_use" if block["type"] == "tool_use" else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def event_stream(message):
    block = message["content"][0]
    if block["type"] == "tool_use":
        start = {**block, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    else:
        start = {**block, "text": ""}
        delta = {"type": "text_delta", "text": block["text"]}
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    events = [
        {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": message["usage"]},
        {"type": "message_stop"},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def bedrock_stream(message):
    """The same events, in Amazon's binary frames."""
    names = {b":event-type": b"chunk", b":message-type": b"event"}
    headers = b"".join(bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
                       for name, value in names.items())
    stream = b""
    for event in event_stream(message).split("\n")[1::3]:
        payload = json.dumps({"bytes": base64.b64encode(event[6:].encode()).decode()}).encode()
        frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
        stream += frame + struct.pack(">I", zlib.crc32(frame))
    return stream


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    options = None
    generation = 0

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        if path == "/v1/messages":
            self.answer_messages(json.loads(body))
        elif path.endswith((":streamRawPredict", ":rawPredict", "/invoke")):
            self.answer_messages(json.loads(body))
        elif path.endswith("/invoke-with-response-stream"):
            self.answer_messages(json.loads(body), bedrock_stream)
        elif path == "/v1/oauth/token":
            self.refresh(json.loads(body)["refresh_token"])
        else:
            self.respond(200 if path.endswith("/hello") else 404, "{}")

    do_GET = do_HEAD = do_POST = do_PUT = serve

    def answer_messages(self, request, encode=None):
        entry = {
            "host": self.headers["Host"],
            "credential": self.headers["x-api-key"] or self.headers["authorization"],
            "tool_results": tool_results(request),
            "request": request,
        }
        with open(self.options.log, "a") as log:
            log.write(json.dumps(entry) + "\n")

        message = message_for(request, self.options.run)
        if encode is not None:
            self.respond(200, encode(message), "application/vnd.amazon.eventstream")
        elif request.get("stream"):
            self.respond(200, event_stream(message), "text/event-stream")
        else:
            self.respond(200, json.dumps(message))

    def refresh(self, token):
        if token != f"sk-ant-ort01-dummy{Handler.generation}":
            self.respond(400, json.dumps({"error": "invalid_grant"}))
            return
        Handler.generation += 1
        self.respond(200, json.dumps({
            "access_token": f"sk-ant-oat01-dummy{Handler.generation}",
            "refresh_token": f"sk-ant-ort01-dummy{Handler.generation}",
            "expires_in": 28800,
            "scope": "user:inference user:profile",
        }))

    def respond(self, status, text, content_type="application/json"):
        body = text if isinstance(text, bytes) else text.encode()
        self.send_response_only(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


def main(handler=Handler, description=__doc__):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--address", required=True)
    parser.add_argument("--port", type=int, default=443, help="0 picks a free one, and prints it")
    parser.add_argument("--tls", nargs=2, metavar=("CERT", "KEY"))
    parser.add_argument("--log", required=True, help="gets a JSON line for each message request")
    parser.add_argument("--run", action="append", default=[], metavar="COMMAND")
    handler.options = options = parser.parse_args()

    server = ThreadingHTTPServer((options.address, options.port), handler)
    server.handle_error = lambda *_: None  # Agents drop idle connections as they exit.
    if options.tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*options.tls)
        server.socket = context.wrap_socket(server.socket, True, do_handshake_on_connect=False)
    print("ready" if options.port else server.server_port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
