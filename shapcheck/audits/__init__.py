"""What is particular to a user's own model and rows. The engine does the judging."""
