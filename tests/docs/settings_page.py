"""Writes the tables of docs/settings.md from that of src/base/settings.h."""

import ast
import re
import subprocess
from typing import NamedTuple

from manual import ROOT

PAGE = ROOT / "docs/settings.md"

# The preprocessor turns the table into Python.
EXPANSION = """
#include "base/settings.h"
#undef NULL
#undef true
#undef false
#define NULL None
#define true True
#define false False
#define LIST(...) [__VA_ARGS__]
#define ROW(id, aliases, kind, ...) ("PLAIT_" #id, LIST aliases, #kind, __VA_ARGS__),
[PLAIT_SETTINGS(ROW)]
"""

KINDS = {"SWITCH": "A switch", "COUNT": "A count", "DURATION": "A duration", "PORTS": "Ports"}
NO_LIMIT = str(2**31 - 1)


class Setting(NamedTuple):
    name: str
    aliases: list
    kind: str
    choices: str
    default: str
    must_agree: bool
    help: str


def settings():
    words = ["cc", "-E", "-P", f"-I{ROOT}/include", f"-I{ROOT}/src", "-x", "c", "-"]
    source = subprocess.check_output(words, input=EXPANSION, text=True)
    return [Setting(*row) for row in ast.literal_eval(source[source.index('[("PLAIT_"') :])]


def values(setting):
    if setting.kind == "CHOICE":
        return ", ".join(f"`{word}`" for word in setting.choices.split("|"))
    if setting.kind == "NUMBER":
        least, _, most = setting.choices.partition("-")
        return "A number" if most == NO_LIMIT else f"A number from {least} to {most}"
    return KINDS.get(setting.kind, "A text")


def table(head, rows):
    lines = ["|" + "".join(f" {cell} |" if cell else " |" for cell in row) for row in [head, *rows]]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]]) + "\n"


def tables():
    """By the first word of their head."""
    rows, aliases = [], []
    for one in settings():
        name, default = f"`{one.name}`", one.default and f"`{one.default}`"
        rows.append([name, values(one), default, "yes" if one.must_agree else "no", one.help])
        aliases += [[f"`{alias}`", name] for alias in one.aliases if alias]
    return {
        "Setting": table(["Setting", "Values", "Default", "Must agree", "Meaning"], rows),
        "Alias": table(["Alias", "Setting"], aliases),
    }


def page():
    text = PAGE.read_text()
    for word, new in tables().items():
        old = re.search(rf"(?m)^\| {word} \|.*\n(\|.*\n)*", text)
        text = text[: old.start()] + new + text[old.end() :]
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
