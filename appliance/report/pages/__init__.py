"""One function for each page, from a result or a verdict to a document."""
