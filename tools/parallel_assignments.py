"""A lint check that refuses assignments of the form `a, b = x, y`. ruff has no such rule.

A reader has to pair each name with its value by counting, so each name gets a line of its own. Two forms are allowed:
a swap, such as `a, b = b, a`, and unpacking one value, such as `start, stop = span`.

Usage: python tools/parallel_assignments.py FOLDER...
"""

import ast
import sys
from pathlib import Path


def parallel_assignments(source: str) -> list[int]:
    """Return the line number of each parallel assignment in some Python source, swaps aside."""
    line_numbers = []
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.Assign) or not isinstance(node.value, ast.Tuple):
            continue
        values = sorted(map(ast.unparse, node.value.elts))
        for target in node.targets:
            if isinstance(target, ast.Tuple | ast.List) and sorted(map(ast.unparse, target.elts)) != values:
                line_numbers.append(node.lineno)
    return sorted(line_numbers)


def main(folders: list[str]) -> int:
    """Print each parallel assignment in the folders' Python files, and return the exit status."""
    status = 0
    for folder in folders:
        for path in sorted(Path(folder).rglob("*.py")):
            # The benchmarks install other tools into a hidden folder.
            if any(part.startswith(".") for part in path.relative_to(folder).parts):
                continue
            for line_number in parallel_assignments(path.read_text("utf-8")):
                print(f"{path}:{line_number}: Give each name an assignment of its own.")
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
