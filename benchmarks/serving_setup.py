"""Models and servers for the serving benchmarks."""

import http.client
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from processes import RAREFIT_COMMAND

SAMPLES = Path(__file__).parent.parent / "sample_data"
HISTORY_OPTIONS = "--entity", "card", "--entity", "terminal", "--label-delay", "7d"
# The first second after cards.csv, and its numbers of keys.
START_TIME, CARD_COUNT, TERMINAL_COUNT = 1_772_323_200, 250, 100
STARTUP_TIMEOUT_SECONDS = 300


def train_model(table_name, path, *options):
    """Train the default method on a sample table, unless `path` exists."""
    if not path.exists():
        command = [*RAREFIT_COMMAND, "train", SAMPLES / table_name, "-o", path, "-q", *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return path


@contextmanager
def start_server(command, **keywords):
    """Run `command` with a free `--port` on loopback. Yield the process and the port."""
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    with subprocess.Popen([*command, "--port", str(port)], **keywords) as process:
        try:
            wait_for_ping(process, port)
            yield process, port
        finally:
            process.terminate()


def wait_for_ping(process, port):
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        connection = http.client.HTTPConnection("127.0.0.1", port, STARTUP_TIMEOUT_SECONDS)
        try:
            connection.request("GET", "/ping")
            if connection.getresponse().status == 200:
                return
        except ConnectionError:
            time.sleep(0.1)
        finally:
            connection.close()
    raise RuntimeError("the server did not start")
