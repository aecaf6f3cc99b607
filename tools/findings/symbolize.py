#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""Copy the checking mode's findings to the output, with names and lines in their call stacks.

The programs must still be where they ran. Their files are read with your rights, so to read
another user's findings, pipe them in: sudo cat FILE | ferrule-findings
"""

import argparse
import functools
import os
import re
import subprocess
import sys

_FRAME = re.compile(r"^(    (?:posted|registered): )(/.*)\+(0x[0-9a-f]{1,16})$", re.M)
_SECONDS = 60


def _escaped(text: bytes) -> str:
    """Text of a program's choosing, which must not steer a terminal."""
    return text.decode("latin-1").encode("unicode_escape").decode()


@functools.cache
def _places(file: str, offset: str) -> list[str]:
    """What is known of one frame: a place for each function that was inlined, and its own."""
    raw = f"{file}+{offset}"
    path = file.encode().decode("unicode_escape").encode("latin-1")
    if not os.path.isfile(path):
        return [raw]
    command = [b"addr2line", b"-f", b"-i", b"-C", b"-e", path, offset.encode()]
    done = subprocess.run(command, capture_output=True, timeout=_SECONDS, check=False)
    lines = [_escaped(line) for line in done.stdout.splitlines()]
    places = []
    for function, source in zip(lines[::2], lines[1::2], strict=False):
        if line := re.match(r"(?!\?\?).*:[1-9]\d*", source):
            places.append(f"{function} at {line[0]}")
        elif function != "??":
            places.append(f"{function} in {raw}")
    return places or [raw]


def _named(frame: re.Match[str]) -> str:
    return "\n".join(frame[1] + place for place in _places(frame[2], frame[3]))


def main() -> None:
    """The command."""
    parser = argparse.ArgumentParser(prog="ferrule-findings", description=__doc__)
    parser.add_argument(
        "file",
        nargs="?",
        default="/dev/stdin",
        help="such as /sys/kernel/debug/ferrule/fer0/findings (default: standard input)",
    )
    try:
        with open(parser.parse_args().file, encoding="ascii") as file:
            sys.stdout.write(_FRAME.sub(_named, file.read()))
    except (OSError, UnicodeError, subprocess.TimeoutExpired) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
