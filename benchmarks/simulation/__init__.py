"""Physics simulation, in JAX."""
