"""A table that rich lays out on a terminal, and that is plain aligned lines anywhere else."""

from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.table import Table


class PlainTable(Table):
    """Piped output is never wrapped, so rich's layout would only add time and trailing spaces."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if console.is_terminal:
            yield from super().__rich_console__(console, options)
            return
        columns = [
            [str(cell).split("\n") for cell in [column.header] * self.show_header + [*column.cells]]
            for column in self.columns
        ]
        widths = [
            max((cell_len(line) for cell in cells for line in cell), default=0) for cells in columns
        ]
        justifications = [column.justify for column in self.columns]
        for row in zip(*columns, strict=True):
            for texts in zip_longest(*row, fillvalue=""):
                yield Segment(
                    "  ".join(map(_pad_cell, texts, widths, justifications, strict=True)).rstrip()
                    + "\n"
                )


def _pad_cell(text: str, width: int, justification: str) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if justification == "right" else text + padding
