"""One writer for each format. Each takes any document, and keeps its text as text."""
