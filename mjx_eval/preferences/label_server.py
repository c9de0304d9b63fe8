"""The labelling page's web server."""

import json
import logging
import secrets
import socket
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import resources
from typing import Any

from mjx_eval.preferences.labelling import Labelling
from mjx_eval.scorer.pairs.pair_set import PairSet
from mjx_eval.support.errors import InputError
from mjx_eval.viz.replay.script import replay_script

log = logging.getLogger(__name__)

_MOST_REQUEST_BYTES = 4096
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; style-src 'unsafe-inline'; img-src data:;"
    " frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class LabelServer(ThreadingHTTPServer):
    """Answers only below a random path, which another site's page cannot know."""

    def __init__(
        self, pairs: PairSet, host: str = "127.0.0.1", port: int = 0, votes: int = 3
    ) -> None:
        self.labelling, self.lock = Labelling(pairs, votes), threading.Lock()
        self.secret = secrets.token_urlsafe(16)
        own = resources.files(__package__)
        script = replay_script() + own.joinpath("label.js").read_text("utf-8")
        self.files = {
            "": ("text/html", own.joinpath("label.html").read_text("utf-8")),
            "label.js": ("text/javascript", script),
        }
        try:
            super().__init__((host, port), _Handler)
        except (OSError, OverflowError) as error:
            raise InputError(
                f"cannot listen on {host} port {port} ({error}); choose another `host=` or `port=`"
            ) from error
        everywhere = self.server_address[0] == "0.0.0.0"
        self.url = f"http://{socket.gethostname() if everywhere else host}:{self.server_port}"
        self.url += f"/{self.secret}/"


class _Handler(BaseHTTPRequestHandler):
    server: LabelServer
    timeout = 30

    def do_GET(self) -> None:
        if (name := self._below_secret()) in self.server.files:
            self._reply(HTTPStatus.OK, *self.server.files[name])
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "open the link that `mjx-eval scorer label` printed")

    def do_POST(self) -> None:
        own_origin = f"http://{self.headers['Host']}"
        action = self._below_secret()
        if action is None or self.headers.get("Origin", own_origin) != own_origin:
            self._refuse(HTTPStatus.FORBIDDEN, "open the link that `mjx-eval scorer label` printed")
            return
        try:
            state = self._act(action, self._request())
        except InputError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        except OSError as error:
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, f"nothing was saved: {error}")
        else:
            self._reply(HTTPStatus.OK, "application/json", json.dumps(state))

    def _below_secret(self) -> str | None:
        secret, slash, rest = self.path[1:].partition("/")
        known = secrets.compare_digest(secret.encode(), self.server.secret.encode())
        return rest if known and slash else None

    def _request(self) -> dict[str, str]:
        try:
            if not 0 <= (size := int(self.headers["Content-Length"])) <= _MOST_REQUEST_BYTES:
                raise ValueError("too long")
            body = dict(json.loads(self.rfile.read(size)))
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError("the request is not a short JSON object; reload the page") from error
        return {key: str(body.get(key, "")) for key in ("judge", "pair", "answer")}

    def _act(self, action: str, request: dict[str, str]) -> dict[str, Any]:
        with self.server.lock:
            labelling = self.server.labelling
            judge = labelling.judge_named(request["judge"])
            if action == "vote":
                return labelling.vote(judge, request["pair"], request["answer"])
            if action == "undo":
                return labelling.undo(judge, request["pair"])
            return labelling.show(judge)

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._reply(status, "text/plain", reason)

    def _reply(self, status: HTTPStatus, kind: str, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        content = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | content).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)
