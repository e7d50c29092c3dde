"""Lists what is public in a build. Run it to enter what is new; it never drops anything."""

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("BUILD_UNDER_TEST", ROOT / "build"))
PLAIT = BUILD / "bin/plait"
LIBRARIES = ("libplait.so", "plait/libnccl.so.2", "libnccl-net-plait.so")
NAMES = HERE / "names.txt"
ABI = HERE / "libplait.abi"

# Names that no single run shows all of.
TABLES = (
    ("metric", "cli/report/metrics.c", r'"(plait_\w+)", "(?:gauge|counter)"'),
    ("verdict", "src/diagnose/verdict.c", r'\[PLAIT_VERDICT_\w+\] =\s+\{"([\w-]+)"'),
    ("variable", "nccl/variables.h", r'X\((\w+), "'),
)

# Only what plait.h shows, and nothing that differs between machines.
ABIDW_FLAGS = [
    "--drop-private-types",
    "--drop-undefined-syms",
    "--no-architecture",
    "--no-corpus-path",
    "--no-comp-dir-path",
    "--no-elf-needed",
    "--no-parameter-names",
    "--no-show-locs",
    "--short-locs",
    "--type-id-style",
    "hash",
]


def output_of(*words):
    clean = {"PATH": os.environ["PATH"]}
    return subprocess.run(words, env=clean, capture_output=True, text=True, check=True).stdout


def commands():
    return re.findall(r"(?m)^  (\w+) ", output_of(PLAIT, "--help"))


def help_of(command):
    return output_of(PLAIT, command, "--help")


def symbols():
    for library in LIBRARIES:
        table = output_of("nm", "--dynamic", "--defined-only", BUILD / "lib" / library)
        for line in table.splitlines():
            yield f"symbol {Path(library).name} {line.split()[2].partition('@')[0]}"


def constants():
    header = (ROOT / "include/plait.h").read_text()
    for name, value in re.findall(r"(?m)^#define (PLAIT_\w+) +(\(-\d+\))?", header):
        yield f"macro {name} {value}".rstrip()


def flags():
    for command in commands():
        yield f"command {command}"
        for column in re.findall(r"(?m)^  (-.*?)(?:  |$)", help_of(command)):
            for flag in re.findall(r"(?:^|, )(--?[A-Za-z][\w-]*)", column):
                yield f"flag {command} {flag}"


def settings():
    for entry in json.loads(output_of(PLAIT, "env", "--json"))["settings"]:
        yield f"setting {entry['name']}"
        for alias in entry["aliases"]:
            yield f"setting {entry['name']} alias {alias}"
        for word in entry["accepts"].split("|"):
            yield f"setting {entry['name']} accepts {word}"


def names_in_tables():
    for kind, source, pattern in TABLES:
        for name in re.findall(pattern, (ROOT / source).read_text()):
            yield f"{kind} {name}"


def definitions(name, node):
    """A line for each argument, so that one can be added."""
    yield f"python {name}"
    if isinstance(node, ast.FunctionDef):
        for place, argument in enumerate(node.args.posonlyargs + node.args.args):
            yield f"python {name} argument {place} {argument.arg}"
        for argument in node.args.kwonlyargs:
            yield f"python {name} keyword {argument.arg}"
    elif isinstance(node, ast.ClassDef):
        for member in node.body:
            own = member.target.id if isinstance(member, ast.AnnAssign) else None
            own = own or getattr(member, "name", "_")
            if own == "__init__" or not own.startswith("_"):
                yield from definitions(f"{name}.{own}", member)


def python_names():
    """From the source, since the package is built apart. Each __init__.py has an __all__."""
    for init in sorted((ROOT / "python/plait").rglob("__init__.py")):
        package = ".".join(init.parent.relative_to(ROOT / "python").parts)
        body = ast.parse(init.read_text()).body
        (offered,) = (ast.literal_eval(node.value) for node in body if isinstance(node, ast.Assign))
        sources = [ast.parse(file.read_text()) for file in sorted(init.parent.glob("_*.py"))]
        found = {getattr(node, "name", None): node for source in sources for node in source.body}
        for name in offered:
            yield from definitions(f"{package}.{name}", found.get(name))


def names():
    return {*symbols(), *constants(), *flags(), *settings(), *names_in_tables(), *python_names()}


def promised_names():
    return set(NAMES.read_text().splitlines())


def abi_of(library, headers):
    return output_of("abidw", "--headers-dir", headers, *ABIDW_FLAGS, library)


def abi_breaks(abi):
    """What a program built against the promised interface would find changed; empty if nothing."""
    words = ["abidiff", "--no-added-syms", "--no-architecture", ABI, abi]
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    return "" if result.returncode == 0 else result.stdout + result.stderr or "abidiff failed"


def enter_what_is_new():
    draft = BUILD / ABI.name
    draft.write_text(abi_of(BUILD / "lib/libplait.so", ROOT / "include"))
    if breaks := abi_breaks(draft):
        sys.exit(breaks)
    ABI.write_text(draft.read_text())
    NAMES.write_text("".join(f"{name}\n" for name in sorted(promised_names() | names())))


if __name__ == "__main__":
    enter_what_is_new()
