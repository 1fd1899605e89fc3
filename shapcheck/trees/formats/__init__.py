"""Each library's models, read into the neutral ensemble and written from it.

Importing this package imports no model library.
"""

from shapcheck.trees.formats.classes import capabilities
from shapcheck.trees.formats.readers import read
from shapcheck.trees.formats.writers import WRITABLE, source, write

__all__ = ["WRITABLE", "capabilities", "read", "source", "write"]
