"""Inside a worker: the timing loop, precision, training and data loading."""
