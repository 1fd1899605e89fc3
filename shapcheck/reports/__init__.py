"""Reports. Each is a document of blocks, which a writer turns into text, Markdown or HTML."""
