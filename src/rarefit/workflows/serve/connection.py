"""uvicorn's HTTP/1.1 protocol, for clients that offer to switch to HTTP/2."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_UPGRADE_HEADER = b"\r\nUpgrade: h2c\r\n"


class HttpConnection(HttpToolsProtocol):
    """Ignores `Upgrade: h2c`, which Java's HttpClient sends by default.

    httptools would discard the body of such a request.
    """

    def data_received(self, data: bytes | memoryview) -> None:
        if _UPGRADE_HEADER in data and not (self.cycle and self.cycle.more_body):
            head, separator, body = bytes(data).partition(b"\r\n\r\n")
            data = (head + separator).replace(_UPGRADE_HEADER, b"\r\n") + body
        super().data_received(data)
