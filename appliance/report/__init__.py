"""Views of results. They only read."""
