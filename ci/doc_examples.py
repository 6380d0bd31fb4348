"""Usage: doc_examples.py BUILD_DIR PAGE...

Checks each code block of the pages. A page's blocks run in order, in a scratch folder that starts with a copy
of examples/ and with the example plug-in as libmine.so. `sh` and `python` blocks are run. In a `console`
block, each "$ COMMAND" must print the lines below it, where "..." stands for any text.

Marks follow the language on the opening fence, where readers do not see them:

    skip="REASON"     It is not checked.
    from=PATH         Each of its paragraphs stands in that file, which CI builds and runs.
    file=NAME         It is saved under that name. In a language that is not run, `after` must then use it.
    before="COMMAND"  Makes what the text takes for granted.
    after="COMMAND"   Must succeed too.
    exit=N            The status of each command of a `console` block, if not 0.

A block that none of this checks is an error, and so is an indented one, which cannot be marked.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

ROOT = Path(__file__).resolve().parent.parent
MARKS = ("skip", "from", "file", "before", "after", "exit")
SECONDS_A_COMMAND = 600
REFUSED = 2


class Failure(Exception):
    pass


def run(script: str, folder: Path, *, status: int = 0, python: bool = False) -> str:
    """Gives what it printed. Standard error counts only for a refusal: a slow run shows progress there."""
    interpreter = [sys.executable] if python else ["bash", "-euo", "pipefail"]
    done = subprocess.run(
        ["timeout", str(SECONDS_A_COMMAND), *interpreter, "-c", script],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode != status:
        printed = done.stdout + done.stderr
        raise Failure(f"expected status {status}, but got {done.returncode} from\n{script}\n{printed}")
    return done.stdout + (done.stderr if status == REFUSED else "")


def check_transcript(transcript: str, folder: Path, status: int) -> None:
    preamble, *exchanges = re.split(r"^\$ ", transcript, flags=re.MULTILINE)
    if preamble or not exchanges:
        raise Failure('a console block must start with "$ "')
    for exchange in exchanges:
        command, _, shown = exchange.partition("\n")
        printed = run(command, folder, status=status)
        if not re.fullmatch(
            ".*".join(map(re.escape, shown.rstrip().split("..."))), printed.rstrip(), re.DOTALL
        ):
            raise Failure(f"`{command}` printed something else:\n{printed}")


def check_excerpt(excerpt: str, path: str) -> None:
    if not path.startswith(("examples/", "tests/", "layers/")) or not (ROOT / path).is_file():
        raise Failure(f"from= must name a file in examples/, tests/ or layers/, but is {path}")
    lines = (ROOT / path).read_text().splitlines()
    position = 0
    for paragraph in excerpt.rstrip().split("\n\n"):
        wanted, size = textwrap.dedent(paragraph), len(paragraph.splitlines())
        while textwrap.dedent("\n".join(lines[position : position + size])) != wanted:
            position += 1
            if position >= len(lines):
                raise Failure(f"{path} lacks this, or has it in another order:\n{paragraph}")
        position += size


def parse_fence(info: str) -> tuple[str, dict[str, str]]:
    """The language and the marks."""
    try:
        language, *words = shlex.split(info) or [""]
    except ValueError as error:
        raise Failure(f"cannot read its marks: {error}") from None
    marks = {name: value for name, _, value in (word.partition("=") for word in words)}
    for name, value in marks.items():
        if name not in MARKS or not value:
            raise Failure(f"a mark must be one of {', '.join(MARKS)}, with a value, but one is {name!r}")
    return language, marks


def check_block(block: Token, folder: Path) -> str:
    """Says what was done."""
    if block.type != "fence":
        raise Failure("it is indented; give it a fence and a language")
    language, marks = parse_fence(block.info)
    if "skip" in marks:
        return f"skipped: {marks['skip']}"
    if "before" in marks:
        run(marks["before"], folder)
    if "file" in marks:
        (folder / marks["file"]).write_text(block.content)

    if "from" in marks:
        check_excerpt(block.content, marks["from"])
        done = f"stands in {marks['from']}"
    elif language == "console":
        check_transcript(block.content, folder, int(marks.get("exit", 0)))
        done = "prints what is shown"
    elif language in ("sh", "python"):
        run(block.content, folder, python=language == "python")
        done = "runs"
    elif "file" in marks and marks["file"] in marks.get("after", ""):
        done = f"is taken by `{marks['after']}`"
    else:
        raise Failure(
            f"nothing checks this {language or 'plain'} block; see ci/doc_examples.py for the marks"
        )

    if "after" in marks:
        run(marks["after"], folder)
    return done


def check_page(page: Path, start: Path) -> int:
    """Gives the number of blocks that failed."""
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(start, Path(scratch, "page"))
        for block in MarkdownIt().parse(page.read_text()):
            if block.type in ("fence", "code_block") and block.map:
                try:
                    outcome = check_block(block, folder)
                except Failure as failure:
                    outcome = f"FAILED: {failure}"
                    failures += 1
                print(f"{page}:{block.map[0] + 1}: {outcome}", flush=True)
    return failures


def main(build: Path, pages: list[Path]) -> int:
    os.environ["CPATH"] = f"{build / 'include'}:{build / 'include/plugin'}"
    with tempfile.TemporaryDirectory() as scratch:
        start = Path(scratch, "start")
        # As pip installs it.
        command = Path(scratch, "seqparity")
        command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m seqparity "$@"\n')
        command.chmod(0o755)
        os.environ["PATH"] = f"{scratch}:{os.environ['PATH']}"
        shutil.copytree(ROOT / "examples", start / "examples")
        run("cc -shared -fPIC -O2 examples/c_plugin/*.c -lm -o libmine.so", start)
        failures = sum(check_page(page, start) for page in pages)
    if failures:
        print(f"Blocks that failed: {failures}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), [Path(page) for page in sys.argv[2:]]))
