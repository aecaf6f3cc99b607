#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Turn a benchmark's JSON into plots and tables, in the same directory.

results.json gives figures.inc, and guests.json guests.inc. The manual includes
those of Documentation/performance/.
"""

import argparse
from pathlib import Path

from lib import plots, tables
from lib.results import Results

HEADER = """\
.. SPDX-License-Identifier: GPL-2.0
.. Written by selftests/bench/report.py from {}. Do not edit.
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON that run.py wrote")
    path: Path = parser.parse_args().results
    if not path.is_file():
        parser.error(f"{path}: no such file")

    results = Results.load(path)
    drawn = plots.draw(results, path.parent)
    parts = [HEADER.format(path.name)]
    for table in tables.every(results):
        parts.append(table.text())
        if table.name in drawn:
            parts.append(f".. image:: performance/{table.name}.svg\n   :alt: {table.title}\n")
    name = "figures" if path.stem == "results" else path.stem
    path.with_name(f"{name}.inc").write_text("\n".join(filter(None, parts)))


if __name__ == "__main__":
    main()
