"""A node's connection to the others: a GPU-free process beside the supervisor.

Node 0 runs the hub, and every other node a spoke that connects to it over TLS. The hub puts all messages
in one order. It also holds torch's TCPStore, where ranks meet. That store trusts whoever reaches it, so it
listens on loopback only, and the spokes carry their ranks' connections to it.
"""
