"""One printer for each format that people read. Each prints any document."""
