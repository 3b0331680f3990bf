"""The HTML of the page and the report, and the files that both load."""

import base64
import hashlib
import math
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from streamid.views.detail import as_json

PLOTLY = "plotly.min.js"
STYLE = "style.css"
_SHARED_SCRIPTS = (PLOTLY, "text.js", "figures.js", "tables.js")
PAGE_SCRIPTS = (*_SHARED_SCRIPTS, "overview.js", "page.js")
REPORT_SCRIPTS = (*_SHARED_SCRIPTS, "report.js")

# plotly.js writes style elements of its own. With nothing allowed to load, a style can send nothing anywhere.
_POLICY = "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
PAGE_POLICY = f"{_POLICY}; script-src 'self'; connect-src 'self'; frame-ancestors 'none'"


@cache
def asset(name: str) -> bytes:
    if name == PLOTLY:
        plotly = find_spec("plotly")  # found, not imported: only its JavaScript is needed
        assert plotly is not None and plotly.origin is not None
        return (Path(plotly.origin).parent / "package_data" / PLOTLY).read_bytes()
    return (Path(__file__).parent / "static" / name).read_bytes()


@cache
def page_html() -> bytes:
    def address(name: str) -> str:  # it changes with the content, so a browser may keep the file for good
        return f"static/{name}?v={hashlib.sha256(asset(name)).hexdigest()[:12]}"

    template = _templates().get_template("page.html")
    return template.render(style=address(STYLE), scripts=map(address, PAGE_SCRIPTS)).encode()


def report_html(figures: object, **context: object) -> str:
    """`figures` is for the scripts, and the rest for the template."""
    scripts = [_inline(name) for name in REPORT_SCRIPTS]
    hashes = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    policy = f"{_POLICY}; script-src " + " ".join(f"'sha256-{digest}'" for digest in hashes)
    data = Markup(as_json(figures).decode().replace("<", "\\u003c"))  # so that no name can end its element
    template = _templates().get_template("report.html")
    return template.render(policy=policy, style=_inline(STYLE), scripts=scripts, data=data, **context)


def _inline(name: str) -> Markup:
    return Markup(asset(name).decode().replace("\r\n", "\n"))  # a browser hashes it so, however it was checked out


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("streamid.views"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"figure": _figure, "percent": _percent, "count": "{:,}".format}
    return templates


def _figure(number: float | None) -> str:
    if number is None:
        return "–"
    if not 1e-5 <= abs(number) < 1e9:
        return f"{number:.3g}"
    return f"{number:.{max(0, 2 - math.floor(math.log10(abs(number))))}f}"


def _percent(share: float | None) -> str:
    if share is None:
        return "–"
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:z.0%}".replace("-", "−")
