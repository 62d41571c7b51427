"""The page that a run's folder holds."""

from pathlib import Path

from appliance.errors import NotReadyError
from appliance.report.pages.run import run_page
from appliance.report.render.html import html
from appliance.results.store import load_result, write_atomically

REPORT_FILE = "report.html"


def write_report(folder: Path) -> Path:
    """Write a run folder's `report.html` from what the folder holds."""
    path, page = folder / REPORT_FILE, html(run_page(load_result(folder), folder))
    try:
        write_atomically(path, page)
    except OSError as error:
        raise NotReadyError(
            f"Cannot write {path}: {error.strerror}. The results are saved; `bench report` can make it later."
        ) from None
    return path
