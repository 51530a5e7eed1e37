"""Output on a terminal and in a pipe."""

import io
import os
import subprocess
from contextlib import suppress

import pytest
from rich.console import Console

from rarefit.cli.terminal import make_plain_text, make_table

CSV_WITH_ESCAPE_CODES = b"id,x,class\n" + b"".join(
    b"k%d\x1b[2J,%d.5,%s\n" % (row, row % 7, b"no" if row % 3 else b"yes") for row in range(9)
)


@pytest.mark.parametrize("subcommand", ["predict", "resample"])
def test_rows_are_escaped_on_terminal_and_verbatim_in_pipe(cli, command, tmp_path, subcommand):
    pty = pytest.importorskip("pty")
    input_path, model_path = tmp_path / "in.csv", tmp_path / "model"
    input_path.write_bytes(CSV_WITH_ESCAPE_CODES)
    cli("train", input_path, "-m", "none:nb", "-o", model_path)
    paths = [model_path, input_path] if subcommand == "predict" else [input_path]
    assert b"k8\x1b[2J," in cli(subcommand, *paths).data

    master_fd, slave_fd = pty.openpty()
    argv = [*command, subcommand, *paths, "-q"]
    subprocess.run(argv, stdout=slave_fd, stderr=subprocess.DEVNULL, check=True)
    os.close(slave_fd)
    output = b""
    # On Linux, reading past the end of a closed pseudoterminal raises EIO.
    with open(master_fd, "rb", buffering=0) as stream, suppress(OSError):
        while chunk := stream.read(4096):
            output += chunk
    assert rb"k8\x1b[2J," in output and b"\x1b" not in output


@pytest.mark.parametrize("is_terminal", [False, True])
def test_table_alignment_is_identical_on_terminal_and_in_pipe(is_terminal):
    table = make_table("town", "rows", "note", left=1)
    table.columns[2].justify = "left"
    table.add_row(make_plain_text("東京都"), "7", make_plain_text("one").append("\ntwo"))
    table.add_row(make_plain_text("[b]"), "1,200")
    stream = io.StringIO()
    Console(file=stream, force_terminal=is_terminal, color_system=None, width=80).print(table)
    lines = stream.getvalue().splitlines()
    assert [line.rstrip() if is_terminal else line for line in lines] == [
        "town     rows  note",
        "東京都      7  one",
        "               two",
        "[b]     1,200",
    ]
