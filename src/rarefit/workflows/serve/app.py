"""The HTTP endpoints of MLflow's scoring protocol, as an ASGI application.

A framework's routing and middleware would take a fifth of the time of a one-row request.
"""

import codecs
import hmac
import json
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from email.message import Message
from functools import lru_cache
from http import HTTPStatus
from typing import Any, NamedTuple

from rarefit.errors import GateError, RarefitError, UsageError
from rarefit.io.options import ReadOptions
from rarefit.version import __version__
from rarefit.workflows.serve.config import ServerConfig
from rarefit.workflows.serve.logs import describe_error
from rarefit.workflows.serve.service import ScoringService

logger = logging.getLogger(__name__)

type _Receive = Callable[[], Awaitable[Mapping[str, Any]]]
type _Send = Callable[[dict[str, Any]], Awaitable[None]]
type _Headers = Sequence[tuple[bytes, bytes]]

_JSON, _CSV = "application/json", "text/csv"
_SCORING_PATH = "/invocations"
_STATIC_BODIES = {"/ping": b"\n", "/health": b"\n", "/version": __version__.encode()}
# The names in MLflow's ErrorCode. That of any other status is BAD_REQUEST.
_ERROR_CODES = {
    HTTPStatus.UNAUTHORIZED: "UNAUTHENTICATED",
    HTTPStatus.NOT_FOUND: "ENDPOINT_NOT_FOUND",
    HTTPStatus.CONFLICT: "RESOURCE_CONFLICT",
    HTTPStatus.INTERNAL_SERVER_ERROR: "INTERNAL_ERROR",
}


class _Response(NamedTuple):
    status: int
    body: bytes
    headers: _Headers = ()


class _HttpError(Exception):
    def __init__(self, status: HTTPStatus, message: str, headers: _Headers = ()) -> None:
        self.response = _build_error_response(status, message, headers)


class ScoringApplication:
    def __init__(self, service: ScoringService, config: ServerConfig) -> None:
        self._service, self._max_body_bytes = service, config.max_body_bytes
        self._token = config.token.encode(errors="surrogateescape")

    async def __call__(self, scope: Mapping[str, Any], receive: _Receive, send: _Send) -> None:
        try:
            response = _Response(200, await self._route_request(scope, receive))
        except _HttpError as error:
            response = error.response
        except GateError as error:
            logger.warning("Refused a request: %s", describe_error(error))
            response = _build_error_response(HTTPStatus.CONFLICT, str(error))
        except RarefitError as error:
            response = _build_error_response(HTTPStatus.BAD_REQUEST, str(error))
        except Exception as error:
            logger.error("A request failed: %s This is a bug in rarefit.", describe_error(error))
            message = f"unexpected {type(error).__name__}. The server's log has its location."
            response = _build_error_response(HTTPStatus.INTERNAL_SERVER_ERROR, message)
        status, body, extra_headers = response
        headers = [(b"content-type", _JSON.encode()), (b"content-length", b"%d" % len(body))]
        headers += extra_headers
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _route_request(self, scope: Mapping[str, Any], receive: _Receive) -> bytes:
        path, method = scope["path"], scope["method"]
        if path == _SCORING_PATH:
            _check_method(method, ["POST"])
            return await self._score_request(dict(scope["headers"]), receive)
        if path not in _STATIC_BODIES:
            raise _HttpError(HTTPStatus.NOT_FOUND, f"no such path. Send rows to {_SCORING_PATH}.")
        _check_method(method, ["GET", "HEAD"])
        return _STATIC_BODIES[path]

    async def _score_request(self, headers: Mapping[bytes, bytes], receive: _Receive) -> bytes:
        if self._token:
            _check_token(headers.get(b"authorization", b""), self._token)
        is_csv, charset = _parse_content_type(
            headers.get(b"content-type", b""), headers.get(b"content-encoding", b"identity")
        )
        self._check_size(int(headers.get(b"content-length", 0)))
        chunks, byte_count, has_more = [], 0, True
        while has_more:
            message = await receive()
            if message["type"] != "http.request":
                raise _HttpError(HTTPStatus.BAD_REQUEST, "the client disconnected.")
            chunks.append(message["body"])
            self._check_size(byte_count := byte_count + len(chunks[-1]))
            has_more = message["more_body"]
        objects = await self._service.score_body(b"".join(chunks), is_csv, charset)
        return b'{"predictions":[%b]}\n' % objects

    def _check_size(self, byte_count: int) -> None:
        if byte_count > self._max_body_bytes:
            raise _HttpError(
                HTTPStatus.CONTENT_TOO_LARGE,
                f"the body exceeds {self._max_body_bytes:,} bytes. Send fewer rows, or start the "
                "server with a larger --max-body.",
            )


def _check_method(method: str, allowed_methods: Sequence[str]) -> None:
    if method not in allowed_methods:
        allowed = ", ".join(allowed_methods)
        message = f"this path takes {allowed}, not {method}."
        raise _HttpError(HTTPStatus.METHOD_NOT_ALLOWED, message, [(b"allow", allowed.encode())])


def _check_token(authorization: bytes, expected_token: bytes) -> None:
    scheme, _, token = authorization.partition(b" ")
    if not hmac.compare_digest(token.strip(), expected_token) or scheme.lower() != b"bearer":
        message = "the request needs the header Authorization: Bearer TOKEN, with a valid token."
        raise _HttpError(HTTPStatus.UNAUTHORIZED, message, [(b"www-authenticate", b"Bearer")])


@lru_cache(maxsize=32)
def _parse_content_type(content_type: bytes, content_encoding: bytes) -> tuple[bool, str | None]:
    """Return whether the body is CSV, and its charset if there is one."""
    header = Message()
    header["Content-Type"] = content_type.decode("latin-1")
    media_type, charset = header.get_content_type(), header.get_content_charset() or None
    try:
        if media_type not in (_JSON, _CSV):
            raise UsageError(f"the Content-Type must be {_JSON} or {_CSV}.")
        if content_encoding.lower() != b"identity":
            raise UsageError("the body must not have a Content-Encoding, such as gzip.")
        ReadOptions(encoding=charset)  # validates it
    except UsageError as error:
        raise _HttpError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, str(error)) from None
    return media_type == _CSV, charset and codecs.lookup(charset).name


def _build_error_response(status: HTTPStatus, message: str, headers: _Headers = ()) -> _Response:
    document = {"error_code": _ERROR_CODES.get(status, "BAD_REQUEST"), "message": message}
    return _Response(int(status), json.dumps(document).encode() + b"\n", headers)
