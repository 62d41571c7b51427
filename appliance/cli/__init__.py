"""`bench`: parses, calls and prints. Each command imports what it needs, so that `--help` is instant."""
