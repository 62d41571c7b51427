"""Memory, the link to the host, and the cost of a launch."""
