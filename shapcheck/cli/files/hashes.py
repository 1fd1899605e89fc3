"""Names the command's files in its report, with the hashes that `sha256sum` gives."""

import hashlib
from dataclasses import replace
from pathlib import Path

from shapcheck.audits.results import Audit
from shapcheck.audits.review.inputs import ROLES
from shapcheck.audits.review.records import Input

# For each role, the file and its hash. A pipe cannot be read a second time, and has none.
Files = dict[str, tuple[Path, str | None]]


def files_of(*paths: Path | None) -> Files:
    """The paths are in the order of `ROLES`."""
    return {role: (path, _sha256(path)) for role, path in zip(ROLES, paths, strict=True) if path}


def with_files(audit: Audit, files: Files) -> Audit:
    def named(given: Input) -> Input:
        if given.role not in files:
            return given
        path, digest = files[given.role]
        given = replace(given, name=f"{path} ({given.name})")
        return replace(given, sha256=digest, hashed="the file") if digest else given

    assert audit.review is not None
    inputs = tuple(map(named, audit.review.inputs))
    return replace(audit, review=replace(audit.review, inputs=inputs))


def _sha256(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
