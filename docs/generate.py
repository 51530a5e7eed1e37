"""Writes commands.md and methods.md from the declarations in the code.

Usage: python docs/generate.py
"""

from pathlib import Path

import typer.main

from rarefit.cli.help import DEFAULT_PANEL, group_options
from rarefit.cli.main import build_application
from rarefit.cli.method_list import GRAMMAR, describe_default_learner
from rarefit.engine.components import format_options
from rarefit.engine.methods.registry import FAMILIES, get_component

NOTICE = "<!-- Written by docs/generate.py from the code's declarations. -->"

METHODS = f"""# Methods

{NOTICE}

Choose a [method](glossary.md#method) for `-m`, and see its options and its source.

A method is written `{GRAMMAR.split(", with")[0]}`, and samplers are chained by `+`.

| Example | Means |
|---|---|
| `auto` | The default; see [auto](auto.md) |
| `rdpvr:svm,subsets=100` | RDPVR over 100 support vector machines |
| `smote+enn:c45` | SMOTE, then edited nearest neighbours, then C4.5 |
| `smote+bagging` | SMOTE, then bagged trees |
| `c45` | A learner alone, the same as `none:c45` |
| `smote+adasyn,smote.k=3` | Where two parts share a key, say whose it is |

These rules hold for all of them.

- Every step, from filling blanks to choosing a threshold, learns from training rows only.
- A named method behaves as its paper says, vote and all, until you ask for a
  [threshold or calibration](decisions.md). A tie goes to the rarer class.
- `auto`, `c45`, `id3`, `reptree` and CFS handle categories and blanks themselves. Other
  learners, and all distances, see standardised numbers with the median for a missing one, and a 0/1
  column for each category. A column of more than 48 categories gets 48 such columns, for its
  commonest, and one for each value's frequency. `logistic` and `nb` give every category a weight.
- A categorical column with missing values in training gets a 0/1 column for them too. If it had
  none, a missing value counts as the mode.
- An unseen category is scored as a rare one, never as a missing value: it sets no 0/1 column. In
  `c45`, `id3` and `reptree` it stops at the node that tests its column, as any category without a
  branch does.
- `logistic` and `nb` see a long-tailed column, one with a kurtosis over 10, as the inverse
  hyperbolic sine of its distance from the median. That is linear nearby and logarithmic far out.
  `squash=false` turns it off.
- Where a paper leaves a step open, the top of the method's source file says what rarefit does.
"""


def methods():
    lines = [METHODS]
    for family, names in FAMILIES.items():
        lines += [f"## {family}", ""]
        for part in map(get_component, names):
            facts = [
                f"**When:** {part.use}",
                f"**Source:** {part.source}",
                f"**Many classes:** {part.multiclass}",
            ]
            if part.learner:
                facts.append(f"**Default learner:** `{describe_default_learner(part)}`")
            if part.faster_alternative:
                facts.append(
                    f"**Cost:** grows faster than the table; `{part.faster_alternative}` is quicker"
                )
            lines += [
                f"### `{part.name}`",
                "",
                part.summary,
                "",
                *(f"- {fact}" for fact in facts),
                "",
            ]
            if part.options:
                lines += ["| Option and default | Allowed | Meaning |", "|---|---|---|"]
                lines += [
                    f"| `{format_options({each.name: each.default})}` | {each.allowed_values} | {each.help} |"
                    for each in part.options
                ]
                lines.append("")
    return "\n".join(lines)


def commands():
    lines = ["# Commands", "", NOTICE, ""]
    lines += [
        "Look up any option. Those that take a column or a missing value's spelling can be given "
        "more than once.",
        "",
    ]
    groups, users = {}, {}
    for name, command in typer.main.get_command(build_application()).commands.items():
        summary, _, example = " ".join(command.help.split()).partition(" Example: ")
        lines += [
            f"## rarefit {name}",
            "",
            summary,
            "",
            "```sh",
            example,
            "```",
            "",
            "| | |",
            "|---|---|",
        ]
        for group, options in group_options(command.params).items():
            rows = [f"| `{typed.replace('|', ' or ')}` | {text} |" for typed, text in options]
            if group == DEFAULT_PANEL:
                lines += rows
            else:
                for row in rows:
                    groups.setdefault(group, {}).setdefault(row, []).append(f"`{name}`")
                users.setdefault(group, {})[f"`{name}`"] = None
        lines.append("")
    for group, rows in groups.items():
        lines += [
            f"## {group}",
            "",
            f"For {', '.join(users[group])}.",
            "",
            "| | |",
            "|---|---|",
            *(
                row if len(takers) == len(users[group]) else f"{row[:-1]}For {', '.join(takers)}. |"
                for row, takers in rows.items()
            ),
            "",
        ]
    return "\n".join(lines)


PAGES = {"commands.md": commands, "methods.md": methods}

if __name__ == "__main__":
    for page, text in PAGES.items():
        (Path(__file__).parent / page).write_text(text(), "utf-8")
