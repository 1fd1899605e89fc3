"""Runs the blocks of a page of the manual, and compares the output that it shows with the real one.

    python -m tests.pages PAGE...            check the pages, and print the output that differs
    python -m tests.pages PAGE... --write    put the real output into the blocks that do not match
    python -m tests.pages PAGE... --show     print all real output
    python -m tests.pages PAGE --env torch   run the blocks of another environment than `manual`

A page runs from top to bottom in an empty folder. A block's language says what happens to it:

    python    It runs, in one namespace with the page's earlier Python blocks.
    r         It runs with Rscript.
    console   Each line runs in bash, and must exit with 0. A backslash continues a line.
    text      It must be part of the output of the last block that ran.
    diff      It is applied to the file that an `edit` comment names.
    toml, yaml, json, csv   It is data, which a `file` comment can save.

Comments on the lines directly above a block change that. GitHub does not show them.

    <!-- file: NAME -->      Save the block and do not run it. A later block must use the file.
    <!-- append: NAME -->    The same, at the end of the file.
    <!-- edit: NAME -->      Apply this diff. A file of an installed package is edited in a copy.
    <!-- exit: 1 -->         The exit code of the commands, or one code for each.
    <!-- raises -->          The Python block ends in an exception, whose message is its output.
    <!-- figures vary -->    Any number matches in this text block.
    <!-- not output -->      This text block is a diagram or a sketch.
    <!-- run by: FILE -->    This script of the repository has the same commands, word for word.
    <!-- clone -->           Run these commands in a clone of the repository, which the page's other
                             such blocks share. They find only a bare Python and `.venv/bin`, and
                             `/path/to/shapcheck` stands for the clone. `pip install` needs this.
    <!-- env: NAME -->       This block and the later ones run in that environment of tox.ini, such
                             as `torch`, apart from the page's other blocks.

The default environment is `manual`, which has the newest libraries and which `.ci/run` adds.
Pages are slow, so the environment `newest` runs only the tutorials, up to their first command.

A block inside a comment, between a line `<!-- hidden` and a line `-->`, runs like any other. Use it
to make files that the reader is assumed to have.

A text block matches whole lines of the output, and need not start at the first or end at the last.
`…` stands for any cut. Line breaks and spacing are ignored. Whole numbers must be equal, and other
numbers within 1%. Any two times match, as do two rounding errors below 1e-6 and the hashes in the
names of saved cases. With `--write`, an empty block gets the whole output, and any other block
keeps its cuts.
"""

import argparse
import io
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from textwrap import dedent, indent

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Findings and figures are records of measurements, whose commands take up to hours.
WRITTEN = [
    page
    for page in PAGES
    if page.name not in ("findings.md", "figures.md")
    and not page.read_text("utf-8").startswith("*Generated")
]
DEFAULT_ENV = "manual"
PROGRAMS = ("python", "r", "console")
DATA = ("toml", "yaml", "json", "csv")
MARKS = [
    "file",
    "append",
    "edit",
    "exit",
    "raises",
    "figures vary",
    "not output",
    "run by",
    "env",
    "clone",
]

_BLOCK = re.compile(
    r"^(?P<marks>(?: *<!--[^\n]*-->\n+)*)(?P<margin> *)```(?P<language>[^\n]*)\n"
    r"(?P<text>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)
_NUMBER = r"(?<![\w.])(-?\d+(?:,\d{3})*(?:\.\d*)?(?:e[-+]?\d+)?)(?![\da-f]|\.\d)"
_TIME = re.compile(r"\s?(s|ms|seconds?|minutes?)\b")


@dataclass
class Block:
    language: str
    text: str
    marks: dict
    env: str
    line: int
    span: tuple
    margin: str

    @property
    def saved_as(self):
        return self.marks.get("file") or self.marks.get("append")

    @property
    def is_program(self):
        return self.language in PROGRAMS and not self.saved_as and "run by" not in self.marks

    @property
    def is_output(self):
        return self.language == "text" and not self.saved_as and "not output" not in self.marks

    @property
    def commands(self):
        lines = self.text.replace("\\\n", "").splitlines()
        return [line for line in lines if line.strip() and not line.startswith("#")]


def blocks(page):
    source, env, found = page.read_text("utf-8"), DEFAULT_ENV, []
    for match in _BLOCK.finditer(source):
        marks = dict(re.findall(r"<!-- *([^:\n]*?)(?:: *(.*?))? *-->", match["marks"]))
        env = marks.get("env", env)
        line, span = source.count("\n", 0, match.start("text")), match.span("text")
        text = dedent(match["text"]) if match["margin"] else match["text"]
        found.append(Block(match["language"], text, marks, env, line, span, match["margin"]))
    return found


def never_run(page):
    """Yield a line and a reason for each block that running the page would not put to the test."""
    found = blocks(page)
    comments = re.findall(r"<!-- *env:", page.read_text("utf-8"))
    if len(comments) != sum("env" in block.marks for block in found):
        yield 1, "An `env` comment must stand directly above a block."
    for at, block in enumerate(found):
        before = [each for each in found[:at] if each.env == block.env]
        after = [each for each in found[at + 1 :] if each.env == block.env]
        if reason := _why_not_run(block, before, after):
            yield block.line, reason


def _why_not_run(block, before, after):
    if unknown := sorted(block.marks.keys() - MARKS):
        return f"The comment `{unknown[0]}` means nothing."
    if script := block.marks.get("run by"):
        lines = (ROOT / script).read_text("utf-8").splitlines()
        return None if set(block.commands) <= set(lines) else f"{script} lacks this command."
    if name := block.saved_as or block.marks.get("edit"):
        is_implied = "edit" in block.marks or re.match(r"test_|conftest|pyproject", name)
        users = [each for each in after if is_implied or Path(name).stem in each.text]
        is_used = users and any(each.is_program for each in after)
        return None if is_used else f"No later block uses {name}."
    if block.is_output:
        has_run = any(each.is_program for each in before)
        return None if has_run else "No block ran before this output."
    if block.language == "console" and re.search(r"pip install|\btox\b", block.text):
        return None if "clone" in block.marks else "An installation needs the comment `clone`."
    if block.language not in (*PROGRAMS, *DATA, "text"):
        return f"A block in the language {block.language!r} cannot be run."
    return None


# Running


class Reader:
    """Follows a page in the working folder, as its reader would."""

    def __init__(self, page):
        self.page, self.folder = page, Path.cwd()
        self.namespace = {"__name__": "__main__"}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        paths = filter(None, [str(self.folder), os.environ.get("PYTHONPATH")])
        self.variables = inherited | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PYTHONPATH": os.pathsep.join(paths),
            "COLUMNS": "100",
        }

    def follow(self, block):
        """Do what the block says. Return its output, or None if it is no program."""
        if block.saved_as:
            Path(block.saved_as).parent.mkdir(parents=True, exist_ok=True)
            with open(block.saved_as, "w" if "file" in block.marks else "a") as file:
                file.write(block.text)
        elif "edit" in block.marks:
            self._edit(Path(block.marks["edit"]), block.text)
        elif block.is_program:
            return getattr(self, f"_{block.language}")(block).replace(str(self.folder), "…")
        return None

    def _python(self, block):
        # The padding makes a traceback name the page's own lines.
        code = compile("\n" * block.line + block.text, str(self.page), "exec")
        with redirect_stdout(io.StringIO()) as output:
            try:
                exec(code, self.namespace)
            except Exception as error:
                if "raises" not in block.marks:
                    raise
                return f"{output.getvalue()}{type(error).__name__}: {error}\n"
        assert "raises" not in block.marks, f"{self.page}:{block.line} raised nothing."
        return output.getvalue()

    def _r(self, block):
        Path("block.R").write_text(block.text, "utf-8")
        return self._shell("Rscript block.R")

    def _console(self, block):
        codes = [int(code) for code in block.marks.get("exit", "0").split()]
        codes *= len(block.commands) if len(codes) == 1 else 1
        place = self._clone if "clone" in block.marks else ()
        pairs = zip(block.commands, codes, strict=True)
        return "".join(self._shell(command, code, *place) for command, code in pairs)

    def _shell(self, command, code=0, folder=None, variables=None):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command.replace("/path/to/shapcheck", str(folder))],
            cwd=folder,
            env=self.variables | (variables or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
        output = done.stdout + done.stderr
        assert done.returncode == code, f"`{command}` exited with {done.returncode}:\n{output}"
        return output

    def _edit(self, path, diff):
        if not path.exists():
            (installed,) = find_spec(path.parts[0]).submodule_search_locations
            shutil.copytree(installed, path.parts[0])
        old, new = (
            "".join(line[1:] or line for line in diff.splitlines(True) if line[0] != other)
            for other in "+-"
        )
        source = path.read_text("utf-8")
        assert source.count(old) == 1, f"{path} does not have these lines exactly once:\n{old}"
        path.write_text(source.replace(old, new), "utf-8")

    @cached_property
    def _clone(self):
        """A repository of the working tree's files, and the variables of a shell in it."""
        folder = self.folder / ".clone"
        folder.mkdir()
        commit = "git -c user.name=test -c user.email= commit -qm files"
        add = f"git --work-tree={shlex.quote(str(ROOT))} add --all"
        self._shell(f"git init -q && {add} && {commit} && git reset -q --hard", folder=folder)
        path = os.pathsep.join(map(str, [folder / ".venv/bin", Path(sys.base_prefix, "bin")]))
        bare = {"PATH": path + os.pathsep + os.defpath, "PYTHONPATH": ""}
        return folder, bare | {"PIP_REQUIRE_VIRTUALENV": "1"}


def blocks_for(page, env):
    """Return the blocks that an environment runs, or none if no program is among them."""
    if env == "newest":
        found = blocks_for(page, DEFAULT_ENV) if page.parent.name == "tutorials" else []
        chosen = takewhile(lambda each: each.language != "console", found)
    else:
        chosen = (each for each in blocks(page) if each.env == env)
    chosen = list(chosen)
    return chosen if any(each.is_program for each in chosen) else []


def run(page, env, folder):
    """Run a page's blocks of one environment. Return each block with the latest output."""
    sys.path.insert(0, str(folder))
    try:
        with chdir(folder):
            reader, latest, seen = Reader(page), "", []
            for block in blocks_for(page, env):
                output = reader.follow(block)
                latest = latest if output is None else output
                seen.append((block, latest))
            return seen
    finally:
        sys.path.remove(str(folder))
        for file in folder.glob("*.py"):
            if getattr(sys.modules.get(file.stem), "__file__", None) == str(file):
                del sys.modules[file.stem]


# Comparing


def matches(shown, output, figures_vary=False):
    """Return whether the shown text is part of the output, by the rules at the top of this file."""
    shown, output = (re.sub(r"-[0-9a-f]{8}\.json", ".json", each) for each in (shown, output))
    pieces, at = shown.strip().split("…"), 0
    for place, piece in enumerate(pieces):
        parts = re.split(_NUMBER, piece.strip())
        pattern = _NUMBER.join(map(_loosely, parts[::2]))
        if piece and place == 0:
            pattern = rf"^ *{pattern}"
        if piece and place == len(pieces) - 1:
            pattern += r" *$"
        search = re.compile(pattern, re.MULTILINE).search
        while (found := search(output, at)) and not figures_vary:
            numbers = zip(parts[1::2], found.groups(), parts[2::2], strict=True)
            if all(_agree(*each) for each in numbers):
                break
            at = found.start() + 1
        if not found:
            return False
        at = found.end()
    return bool(shown.replace("…", "").strip())


def _loosely(text):
    """Return a pattern for the text with any spacing, and with rules of any length."""
    words = (re.sub(r"(_|=|\\-|─)\1{3,}", r"\1+", re.escape(word)) for word in text.split())
    return r"\s*".join(["", *words, ""]) if text else ""


def _agree(shown, real, following):
    if _TIME.match(following):
        return True
    a, b = (float(each.replace(",", "")) for each in (shown, real))
    is_whole = not re.search(r"\.\d|e", shown + real)
    return a == b if is_whole else math.isclose(a, b, rel_tol=0.01) or max(abs(a), abs(b)) < 1e-6


def mismatches(seen):
    return [
        (block, output)
        for block, output in seen
        if block.is_output and not matches(block.text, output, "figures vary" in block.marks)
    ]


def rewritten(shown, output):
    """Replace each stretch between two cuts with the lines of the output that are most like it."""
    if not shown.strip():
        return output.strip("\n") + "\n"
    lines = output.splitlines(True)

    def nearest(stretch):
        if not stretch.replace("…", "").strip() or matches(stretch, output):
            return stretch
        size = len(stretch.splitlines())
        windows = (
            "".join(lines[at : at + length])
            for at in range(len(lines))
            for length in range(max(size - 2, 1), size + 3)
        )
        words = stretch.split()
        return max(windows, key=lambda w: SequenceMatcher(None, words, w.split()).ratio())

    return "".join(map(nearest, re.split(r"(?m)^( *…\n)", shown)))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pages", nargs="+", type=lambda name: Path(name).resolve())
    parser.add_argument("--env", default=DEFAULT_ENV)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--show", action="store_true")
    args, is_right = parser.parse_args(), True
    for page in args.pages:
        for line, reason in never_run(page):
            print(f"{page}:{line}: {reason}")
            is_right = False
        with tempfile.TemporaryDirectory() as folder:
            seen = run(page, args.env, Path(folder).resolve())
        wrong, source = mismatches(seen), page.read_text("utf-8")
        for block, output in seen if args.show else wrong:
            if block.is_program or not args.show:
                print(f"{page}:{block.line}: the real output is\n{output}")
        if args.write:
            for block, output in reversed(wrong):
                text = indent(rewritten(block.text, output), block.margin)
                source = source[: block.span[0]] + text + source[block.span[1] :]
            page.write_text(source, "utf-8")
        is_right &= args.write or not wrong
        left = sorted({block.env for block in blocks(page)} - {args.env})
        print(
            f"{page.name}: {len(seen)} blocks followed, {len(wrong)} outputs "
            + ("rewritten" if args.write else "wrong")
            + "".join(f"; more with --env {env}" for env in left)
        )
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
