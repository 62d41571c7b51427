import gc

import pytest

from appliance.groups import group_by


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Files of a few long tests go first and those of quick ones last, so that no core idles at the end."""

    def place(of_file):
        is_slow = any(
            one.get_closest_marker("slow") or one.get_closest_marker("container") for one in of_file
        )
        return not is_slow, len(of_file)

    files = group_by(items, lambda item: item.path).values()
    items[:] = [item for of_file in sorted(files, key=place) for item in of_file]


def pytest_collection_finish():
    """The tests import every model library. Without this, each full collection would walk them all."""
    gc.freeze()
