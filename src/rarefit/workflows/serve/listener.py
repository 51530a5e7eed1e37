"""The listening socket of a server."""

import errno
import ipaddress
import os
import socket

from rarefit.errors import RarefitError, UsageError
from rarefit.workflows.serve.config import TOKEN_VARIABLE, ServerConfig

_BACKLOG = 2048


def open_listener(config: ServerConfig) -> socket.socket:
    """Listen on the address of `config`. Raise UsageError if it needs a token that is absent."""
    try:
        family, *_, address = socket.getaddrinfo(config.host, config.port, 0, socket.SOCK_STREAM)[0]
    except OSError, UnicodeError:
        raise UsageError(f'--host "{config.host}" is not an address or a known name.') from None
    if not (config.token or ipaddress.ip_address(address[0]).is_loopback):
        raise UsageError(
            f"--host {config.host} is reachable from other machines, so it needs a bearer token.",
            f"Set the environment variable {TOKEN_VARIABLE} to a long random string.",
        )
    try:
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        reason = os.strerror(error.errno).lower() if error.errno else str(error)
        option = "--host" if error.errno == errno.EADDRNOTAVAIL else "--port"
        raise RarefitError(
            f"cannot listen on {config.host} port {config.port}: {reason}.",
            f"Pass another {option}.",
        ) from None
    # Connections inherit it. Otherwise a response's body may wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def format_url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
