"""The `serve` workflow: load the files, then answer requests until a signal arrives."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import uvicorn

from rarefit.errors import DataError
from rarefit.workflows.serve.app import ScoringApplication
from rarefit.workflows.serve.config import ScoringConfig, ServerConfig
from rarefit.workflows.serve.connection import HttpConnection
from rarefit.workflows.serve.listener import format_url, open_listener
from rarefit.workflows.serve.logs import LogFilter
from rarefit.workflows.serve.protocol import BodyParser
from rarefit.workflows.serve.reloading import Reloader
from rarefit.workflows.serve.service import ScoringService

logger = logging.getLogger(__name__)

_SHUTDOWN_TIMEOUT_SECONDS = 25  # under the 30 after which Kubernetes sends SIGKILL
# After a signal, each response closes its connection for this long. Otherwise a busy client's next
# request would be reset, and the client could not tell whether it was scored.
_DRAIN_SECONDS = 1
# Over the 60 seconds of common proxies, which fail a request if the server closes first.
_KEEP_ALIVE_SECONDS = 75
_GC_THRESHOLD = 10_000
_WORKER_THREADS = 4  # they share the GIL, and each has its own memory pools
_SWITCH_SECONDS = 0.0005  # the longest that a worker thread withholds the GIL from the event loop


def run_server(scoring: ScoringConfig, config: ServerConfig, handler: logging.Handler) -> None:
    """Serve until SIGTERM or SIGINT, and finish the open requests. `handler` writes the log."""
    log_filter = LogFilter()
    handler.addFilter(log_filter)
    with open_listener(config) as listener:  # first, as loading may take long
        reloader = Reloader(scoring, log_filter)
        try:
            scorer = reloader.load_scorer()
        except DataError as error:
            raise DataError(log_filter.redact_message(error.message)) from None
        if scorer.store:
            scorer.store.check_complete()
        service = ScoringService(scorer, BodyParser(scoring.read_options))
        del scorer  # so that a reload frees it
        server_config = uvicorn.Config(
            ScoringApplication(service, config),
            interface="asgi3",
            http=HttpConnection,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level=logging.WARNING,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_lame_duck=_DRAIN_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        server_config.load()
        server = uvicorn.Server(server_config)
        service.request_tasks = server.server_state.tasks
        _handle_signals(server)
        gc.freeze()  # a collection then skips the libraries' objects, and pauses far less
        gc.set_threshold(_GC_THRESHOLD)
        sys.setswitchinterval(_SWITCH_SECONDS)
        logger.info("Listening on %s", format_url(listener))
        # `asyncio.run` would wait for the thread of an unfinished reload.
        with closing((server_config.get_loop_factory() or asyncio.new_event_loop)()) as loop:
            loop.set_default_executor(ThreadPoolExecutor(_WORKER_THREADS, "rarefit-serve"))
            loop.run_until_complete(_serve_requests(server, listener, reloader, service))


async def _serve_requests(
    server: uvicorn.Server, listener: socket.socket, reloader: Reloader, service: ScoringService
) -> None:
    watcher = asyncio.create_task(reloader.watch_files(service))
    try:
        await server.serve([listener])
    finally:
        watcher.cancel()
        await asyncio.wait([watcher])


def _handle_signals(server: uvicorn.Server) -> None:
    """Make each signal a graceful stop, also when uvicorn raises it again after stopping."""

    def request_stop(*_: object) -> None:
        server.should_exit = True

    for name in "SIGINT", "SIGTERM", "SIGHUP":
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, request_stop)
