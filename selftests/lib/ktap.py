# SPDX-License-Identifier: GPL-2.0
"""KTAP output and assertions for selftests written in Python.

A case is a function that returns to pass, raises Skip to skip, and raises
anything else to fail.
"""

import os
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import NoReturn

Case = Callable[[], object]

EXIT_PASS, EXIT_FAIL, EXIT_SKIP = 0, 1, 4


class Skip(Exception):
    """The case cannot run here; the argument says why."""


class Failure(Exception):
    """An expectation did not hold."""


def note(text: object) -> None:
    """Print diagnostic lines."""
    for line in str(text).splitlines():
        print(f"# {line}", flush=True)


def check(condition: object, message: str) -> None:
    """Fail the case unless the condition holds."""
    if not condition:
        raise Failure(message)


def equal(actual: object, expected: object, what: str = "value") -> None:
    """Fail the case unless the two are equal."""
    check(actual == expected, f"{what} is {actual!r}, expected {expected!r}")


def contains(text: str, part: str) -> None:
    """Fail the case unless the text holds the part."""
    check(part in text, f"no {part!r} in:\n{text}")


def main(cases: Iterable[Case | tuple[str, Case]]) -> NoReturn:
    """Run functions, or (name, function) pairs, and exit as a kselftest does.

    If FERRULE_CASE is set, only the cases that have it in their names run.
    """
    named = [case if isinstance(case, tuple) else (case.__name__, case) for case in cases]
    named = [case for case in named if os.environ.get("FERRULE_CASE", "") in case[0]]
    print(f"KTAP version 1\n1..{len(named)}", flush=True)
    passed = failed = 0
    for number, (name, case) in enumerate(named, 1):
        try:
            case()
        except Skip as reason:
            print(f"ok {number} {name} # SKIP {reason}", flush=True)
        except Exception:
            note(traceback.format_exc())
            print(f"not ok {number} {name}", flush=True)
            failed += 1
        else:
            print(f"ok {number} {name}", flush=True)
            passed += 1
    sys.exit(EXIT_FAIL if failed else EXIT_PASS if passed else EXIT_SKIP)
