"""The output of --help."""

import re

import pytest

from rarefit.cli.main import COMMANDS


@pytest.mark.parametrize("subcommand", COMMANDS)
def test_help_groups_options_and_omits_types(cli, subcommand):
    help_text = cli(subcommand, "--help").out
    headings = re.findall(r"^(\w+).*:$", help_text, re.M)
    assert (headings[0], headings[-2:]) == ("Options", ["Input", "Execution"])
    assert not re.search(r"<\w+>|\[x>|\[default", help_text)
    assert re.search(r"^  (DATA|MODEL)\S* +\w+", help_text, re.M)
