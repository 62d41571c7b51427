import gc


def pytest_collection_finish():
    """The tests import every model library. Without this, each full collection would walk them all."""
    gc.freeze()
