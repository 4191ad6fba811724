"""Two HTTP MCP servers with OAuth, for oauth.py. Each has one tool, "kumquat".

mcp.test is its own authorization server. That of tools.test is login.test.
"""

import json

ISSUERS = {"mcp.test": "https://mcp.test", "tools.test": "https://login.test"}
HOSTS = {*ISSUERS, "login.test"}
CLIENT = "dummy-client"
RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
TOOL = {"name": "kumquat", "description": "Picks one.",
        "inputSchema": {"type": "object", "properties": {}}}


def answer(handler, request, authorized):
    origin = f"https://{request.host}"
    if request.path == "/mcp" and authorized:
        answer_call(handler, request)
    elif request.path == "/mcp":
        challenge = f'Bearer resource_metadata="{origin}{RESOURCE_METADATA}/mcp"'
        handler.respond(401, '{"error": "invalid_token"}', headers={"WWW-Authenticate": challenge})
    elif request.path.startswith(RESOURCE_METADATA) and request.host in ISSUERS:
        handler.respond(200, json.dumps({"resource": f"{origin}/mcp",
                                         "authorization_servers": [ISSUERS[request.host]]}))
    elif origin not in ISSUERS.values():
        handler.respond(404, "{}")
    elif request.path == "/.well-known/oauth-authorization-server":
        handler.respond(200, json.dumps(server_metadata(origin)))
    elif request.path == "/register":
        handler.respond(201, json.dumps({**request.fields, "client_id": CLIENT}))
    else:
        handler.respond(404, "{}")


def server_metadata(origin):
    return {
        "issuer": origin,
        "authorization_endpoint": f"{origin}/authorize",
        "token_endpoint": f"{origin}/token",
        "registration_endpoint": f"{origin}/register",
        "revocation_endpoint": f"{origin}/revoke",
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
    }


def answer_call(handler, request):
    call = request.fields
    if handler.command != "POST":
        handler.respond(405, "{}")
    elif "id" not in call:
        handler.respond(202, "")
    else:
        results = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                           "serverInfo": {"name": "mock", "version": "1"}},
            "tools/list": {"tools": [TOOL]},
            "ping": {},
        }
        outcome = ({"result": results[call["method"]]} if call["method"] in results
                   else {"error": {"code": -32601, "message": "Method not found"}})
        handler.respond(200, json.dumps({"jsonrpc": "2.0", "id": call["id"], **outcome}))
