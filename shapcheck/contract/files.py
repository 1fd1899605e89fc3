"""Every report, baseline, case, test, table and figure is written in the same way.

- A file is replaced in one step, and keeps its mode. If the write fails, the old file stays.
- Output to `/dev/stdout`, `/dev/fd/N` or a pipe is appended.
- An output that would overwrite an input, Python code, a saved case, a baseline or a read-only file
  is refused before any work.
- Two runs that update one baseline take turns, so the entries of both stay. Windows has no such
  lock.

Under pytest, join a path outside the project with `=`, as in `--shapcheck-json=/dev/stdout`.
Otherwise pytest counts that path when it chooses its root folder.

Implementation:

This module also reads files, with a size limit that holds for pipes too.
"""

import contextlib
import os
import re
import secrets
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import all_suffixes
from pathlib import Path

from shapcheck.contract.errors import UsageError

Name = str | os.PathLike[str]

_CHUNK = 2**24


def read_bytes(path: Name, what: str, megabytes: int) -> bytes:
    """Read a file or a pipe of at most `megabytes`. `what` names it in messages, as in "model"."""
    limit = megabytes * 2**20
    chunks: list[bytes] = []
    try:
        status = os.stat(path)
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISFIFO(status.st_mode)):
            raise UsageError(f"Cannot read the {what} {path}: it is a folder or a device.")
        with open(path, "rb") as file:
            size = 0
            while max(size, status.st_size) <= limit:
                if not (chunk := file.read(max(status.st_size - size, _CHUNK))):
                    return b"".join(chunks)
                chunks.append(chunk)
                size += len(chunk)
    except OSError as error:
        raise UsageError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    raise UsageError(f"The {what} {path} is larger than the limit of {megabytes:,} MB.")


_CODE_SUFFIXES = (*all_suffixes(), ".pyi", ".pyx", ".ipynb")
_CASE_OR_BASELINE = re.compile(rb'"format":\s*"shapcheck-(case|baseline)"')
_DESCRIPTOR = re.compile(r"/(?:dev|proc/\d+(?:/task/\d+)?)/fd/(\d+)")
_MOST_LINKS = 40


def write_text(path: Name, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_bytes(path: Name, contents: bytes) -> None:
    """Replace a file in one step, or append to a pipe, a device or an open stream."""
    with _explaining_errors(path):
        if (descriptor := _open_descriptor(Path(path))) is not None:
            sys.stdout.flush()
            sys.stderr.flush()
            # Reopening the path would start a second file position, and overwrite other output.
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(contents)
        elif is_stream(path):
            with open(path, "ab") as stream:
                stream.write(contents)
        else:
            _replace_atomically(_real(path), contents)


def is_stream(path: Name) -> bool:
    """Whether writing appends to the path, as with /dev/stdout or a pipe."""
    if _open_descriptor(Path(path)) is not None:
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def check_outputs(outputs: Iterable[Name | None], inputs: Iterable[Name | None] = ()) -> None:
    """Refuse an output that cannot be written, or that would overwrite an input or an output.

    An explainer can import any module at any time, so all Python code counts as an input. So do
    saved cases and baselines, which later runs read.
    """
    taken = {Path(path): "it is an input" for path in inputs if path}
    for path in map(Path, filter(None, outputs)):
        with _explaining_errors(path):
            clashes = (why for other, why in taken.items() if _is_same(path, other))
            problem = next(clashes, None) or (None if is_stream(path) else _why_unwritable(path))
        if problem:
            raise UsageError(f"Cannot write {path}: {problem}. Name another file.")
        if not is_stream(path):
            taken[path] = "it is named twice"


@contextlib.contextmanager
def locked(path: Name) -> Iterator[None]:
    """Let one process at a time read, change and write this file. Windows has no such lock."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    # The file itself is replaced, so it cannot hold the lock.
    lock = _real(path).with_name(".shapcheck.lock")
    with contextlib.ExitStack() as stack:
        with _explaining_errors(path):
            lock.parent.mkdir(parents=True, exist_ok=True)
            while True:
                file = stack.enter_context(lock.open("ab"))
                fcntl.flock(file, fcntl.LOCK_EX)
                # The previous holder deletes the lock file, so check that ours still exists.
                if _is_open_as(lock, file.fileno()):
                    break
                file.close()
        stack.callback(lock.unlink, missing_ok=True)
        yield


@contextlib.contextmanager
def _explaining_errors(path: Name) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def _replace_atomically(target: Path, contents: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".shapcheck-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _why_unwritable(path: Path) -> str | None:
    target = _real(path)
    folder = next(each for each in target.parents or [target] if each.exists())
    if target.is_dir():
        return "it is a folder"
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        return f"{folder} is not a folder that can be written"
    if not target.exists():
        return None
    if any(each.name.lower().endswith(_CODE_SUFFIXES) for each in (path, target)):
        return "it holds Python code, which may be an explainer's"
    if not os.access(target, os.W_OK):
        return "it is read-only"
    with target.open("rb") as file:
        found = _CASE_OR_BASELINE.search(file.read(100))
    return f"it is a shapcheck {found[1].decode()}" if found else None


def _open_descriptor(path: Path) -> int | None:
    """Find the open descriptor behind a path such as /dev/stdout, /dev/fd/3 or a redirected log."""
    link = path
    for _ in range(_MOST_LINKS):
        link = _real(link.parent) / link.name
        if found := _DESCRIPTOR.fullmatch(str(link)):
            return int(found[1]) if _is_open_as(path, int(found[1])) else None
        if not os.path.islink(link):
            break
        link = link.parent / link.readlink()
    return next((each for each in (1, 2) if _is_open_as(path, each)), None)


def _is_open_as(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except OSError:
        return False


def _is_same(one: Path, other: Path) -> bool:
    both_exist = os.path.exists(one) and os.path.exists(other)
    return one.samefile(other) if both_exist else _real(one) == _real(other)


def _real(path: Name) -> Path:
    """Resolve links. Unlike `Path.resolve`, this does not raise on a loop of links."""
    return Path(os.path.realpath(path))
