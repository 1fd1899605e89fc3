"""What the benchmarks share: timing, memory, Markdown tables and the exit code.

Times depend on the machine and its load, so a missed speed goal is only printed and counted. A
benchmark exits with 1 only for wrong values, a wrong verdict, or memory over the limit.
"""

import argparse
import sys
import time
import tracemalloc

MEMORY_LIMIT = 1e9

_goals, _errors = [], []


def timed(work, *arguments, runs=3, **options):
    """Return the best CPU time of some runs, and the result. No run starts after 3 seconds."""
    times = []
    while len(times) < runs and sum(times) < 3:
        result = None
        start = time.process_time()
        result = work(*arguments, **options)
        times.append(time.process_time() - start)
    return min(times), result


def peak_memory(work, *arguments, **options):
    """Return the peak bytes that `tracemalloc` sees in one run."""
    tracemalloc.start()
    work(*arguments, **options)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def table(*headings):
    """Print the head of a table."""
    print()
    row(*headings)
    print("|---" * len(headings) + "|")


def row(*cells):
    """Print a row of a table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def goal(text, is_met):
    """Count a speed goal, and return its cell for a table."""
    _goals.append(bool(is_met))
    return text if is_met else f"{text}, missed"


def require(is_right, error):
    """Make the benchmark exit with 1 and print `error` at its end, unless `is_right`."""
    if not is_right:
        _errors.append(error)


def memory(name, size):
    """Require that `size` bytes are within the limit, and return the cell for a table."""
    cell = f"{size / 1e6:,.0f} MB"
    require(size <= MEMORY_LIMIT, f"{name} took {cell}, over {MEMORY_LIMIT / 1e6:,.0f} MB.")
    return cell


def run_tables(tables):
    """Run the tables that the command line names, or else all of them, and then exit."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of: {', '.join(tables)}")
    names = parser.parse_args().tables or list(tables)
    if unknown := [name for name in names if name not in tables]:
        parser.error(f"there is no table {unknown[0]!r}. Choose from: {', '.join(tables)}.")
    for name in names:
        tables[name]()
    finish()


def finish():
    """Print the count of missed speed goals, and exit with 1 if a requirement failed."""
    if _goals:
        print(f"\nSpeed goals: {_goals.count(True)} met, {_goals.count(False)} missed.")
    sys.exit("\n".join(f"ERROR: {error}" for error in _errors) or 0)
