"""`bench-host`: starts the images on a container engine and brings the results back. It needs no torch."""
