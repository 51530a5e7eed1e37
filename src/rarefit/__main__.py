"""The entry point of the `rarefit` program."""

import gc
from typing import NoReturn


def main() -> NoReturn:
    gc.set_threshold(200_000)  # importing makes many objects and no garbage
    from rarefit.cli import main as program

    program.main()


if __name__ == "__main__":
    main()
