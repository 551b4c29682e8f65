import pytest

from ease.model.network import Network
from tests.evaluation.report.puppets import obedient_forward
from tests.export.test_page import browser

__all__ = ["browser"]


@pytest.fixture
def puppet(monkeypatch):
    monkeypatch.setattr(Network, "forward", obedient_forward)


@pytest.fixture
def report(ease, browser, tmp_path):
    """Write the report and open it offline. Any error or request from it fails the test."""
    page = browser.new_page(offline=True)
    trouble = []
    page.on("console", lambda line: line.type == "error" and trouble.append(line.text))
    page.on("request", lambda sent: sent.url.endswith("/out.html") or trouble.append(sent.url))

    def run(*options):
        ease("eval", "--dataset", "slabs", "--report", "out.html", *options)
        start = (tmp_path / "out.html").read_bytes()[:500]
        assert b'<meta name="generator" content="ease">' in start
        page.goto((tmp_path / "out.html").as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        return page

    yield run
    page.close()
    assert not trouble
