"""The manual's pages, and the shell commands that they show."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD_UNDER_TEST", ROOT / "build")).resolve()
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")


@dataclass(frozen=True)
class Command:
    place: str
    text: str
    exports: tuple[str, ...] = ()  # Those before it in its block.

    @property
    def words(self):
        lexer = shlex.shlex(self.text, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        return list(lexer)

    @property
    def host(self):
        """The one that a comment names. The commands of a block that have one run together."""
        named = re.search(r"# on (node\d)$", self.text)
        return named and named[1]


def name_of(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return FENCE.sub("", page.read_text())


def blocks(page, language):
    """Each with the number of its first line."""
    text = page.read_text()
    for fence in FENCE.finditer(text):
        if fence[1] == language:
            yield text.count("\n", 0, fence.start(2)) + 1, fence[2]


def shell_blocks():
    """A list of commands for each."""
    for page in PAGES:
        for line, body in blocks(page, "sh"):
            commands, exports = [], ()
            for text in re.sub(r"\\\n *", "", body).strip().splitlines():
                commands.append(Command(f"{name_of(page)}:{line}", text.strip(), exports))
                exports += (text,) if text.startswith("export ") else ()
            yield commands


def commands():
    return [command for block in shell_blocks() for command in block]


def mentions():
    """The commands in running text that start with `plait` or `make`."""
    for page in PAGES:
        for text in re.findall(r"`([^`]+)`", prose(page)):
            if re.match(r"(plait|make) [a-z]", text):
                yield Command(name_of(page), text.replace("\n", " "))
