"""The Python interface: whole runs, from the engine's items to a report."""
