"""The small MCP server on loopback, behind an OAuth server of its own that checks PKCE."""

import base64
import hashlib
import json
import secrets
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support import mcp_server


class Guarded(mcp_server.Web):
    """Its user agrees at once, unless `declines`. Setting `token` makes the last one expire."""

    def __init__(self):
        super().__init__(secrets.token_hex(), _Handler)
        self.origin = self.url.removesuffix("/mcp")
        self.clients = {}  # The address that each may be sent back to.
        self.registers, self.declines = True, False
        self.codes, self.refresh_token = {}, None
        self.grants, self.issued, self.revoked = [], [], []


class _Handler(mcp_server.Handler):
    def reply(self, status, body=None, **headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        headers |= {"Content-Type": "application/json", "Content-Length": str(len(data))}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        server, address = self.server, urlsplit(self.path)
        if address.path == "/.well-known/oauth-protected-resource":
            self.reply(200, {"resource": server.origin, "authorization_servers": [server.origin]})
        elif address.path == "/.well-known/oauth-authorization-server":
            names = ["authorization", "token", "revocation"]
            if server.registers:
                names.append("registration")
            about = {f"{name}_endpoint": f"{server.origin}/{name}" for name in names}
            about |= {"issuer": server.origin, "code_challenge_methods_supported": ["S256"]}
            self.reply(200, about)
        elif address.path == "/authorization":
            self.authorize(dict(parse_qsl(address.query)))
        else:
            super().do_GET()

    def authorize(self, asked):
        if self.server.clients.get(asked["client_id"]) != asked["redirect_uri"]:
            return self.reply(400, {"error": "invalid_client"})
        code = secrets.token_hex()
        self.server.codes[code] = asked["code_challenge"]
        answer = {"error": "access_denied"} if self.server.declines else {"code": code}
        query = urlencode(answer | {"state": asked["state"]})
        return self.reply(302, Location=f"{asked['redirect_uri']}?{query}")

    def do_POST(self):
        if self.path not in ("/registration", "/token", "/revocation"):
            return super().do_POST()
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/token":
            return self.issue(dict(parse_qsl(body)))
        if self.path == "/revocation":
            self.server.revoked.append(dict(parse_qsl(body))["token"])
            return self.reply(200)
        client = json.loads(body) | {"client_id": secrets.token_hex()}
        self.server.clients[client["client_id"]] = client["redirect_uris"][0]
        return self.reply(201, client | {"token_endpoint_auth_method": "none"})

    def issue(self, asked):
        server = self.server
        if asked["grant_type"] == "refresh_token":
            is_good = asked["refresh_token"] == server.refresh_token
        else:
            digest = hashlib.sha256(asked["code_verifier"].encode()).digest()
            proof = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            is_good = server.codes.pop(asked["code"], None) == proof
        if not (is_good and asked["client_id"] in server.clients):
            return self.reply(400, {"error": "invalid_grant"})
        server.grants.append(asked["grant_type"])
        # No redactor would know these by their look.
        server.token = f"plain-words-in-{len(server.grants)}"
        server.refresh_token = f"plain-words-again-{len(server.grants)}"
        server.issued += [server.token, server.refresh_token]
        tokens = {"access_token": server.token, "refresh_token": server.refresh_token}
        return self.reply(200, tokens | {"token_type": "Bearer", "expires_in": 3600})
