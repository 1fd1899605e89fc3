"""`python -m shapcheck`."""

from shapcheck.cli import main

raise SystemExit(main())
