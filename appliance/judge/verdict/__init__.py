"""From checks to findings, a verdict and claims."""
