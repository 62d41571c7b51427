"""Pages as the text of each format."""

import io
from pathlib import Path

from appliance.report.pages.run import run_page
from appliance.report.render import terminal
from appliance.report.render.html import html
from appliance.report.render.markdown import markdown


def table(*pages):
    terminal.show(terminal.console(text := io.StringIO()), *pages)
    return text.getvalue()


PRINTERS = {"table": table, "markdown": markdown, "html": html}


def run_as(form, result, folder=Path("no-folder"), price=None):
    return PRINTERS[form](run_page(result, folder, price))
