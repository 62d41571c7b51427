"""The built-in workloads, and the catalog and suites that name them."""
