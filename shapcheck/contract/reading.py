"""Reads a file that may be of any size."""

import os
import re
import stat

from shapcheck.contract.errors import UsageError

_CHUNK = 2**24
# The time and the source line with which XGBoost and CatBoost start a message.
_ORIGIN = re.compile(r"^(\[[\d:]+\] )?\S+\.(cc|cpp|h):\d+: ")


def read_bytes(path: str | os.PathLike[str], what: str, megabytes: int) -> bytes:
    """The contents of a file or a pipe. `what` names it in messages, as "model" does."""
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


def one_line(error: BaseException) -> str:
    """An error's message, which may quote a damaged file, as one short and printable line."""
    text = _ORIGIN.sub("", str(error)[:1000]).partition("Stack trace:")[0] or type(error).__name__
    words = "".join(each if each.isprintable() else " " for each in text).split()
    return " ".join(words)[:400].rstrip(".")
