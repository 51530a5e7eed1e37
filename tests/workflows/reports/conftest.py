import json
import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    executable = shutil.which("chromium") or shutil.which("google-chrome")
    if not executable:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable)


@pytest.fixture
def open_report(cli, browser, tmp_path):
    """Run a command, and return its report's page and its JSON output.

    The page must request no other resource and log nothing to the console.
    """
    page, report_path = browser.new_page(), tmp_path / "report.html"
    requested_urls, console_messages = set(), []
    page.on("request", lambda request: requested_urls.add(request.url))
    page.on("console", lambda message: console_messages.append(message.text))

    def run_command(*arguments):
        outcome = cli(*arguments, "--json", "--report", report_path)
        assert outcome.status == 0, outcome.err
        page.goto(report_path.as_uri())
        return page, json.loads(outcome.out)

    yield run_command
    page.close()
    assert requested_urls <= {report_path.as_uri()}
    assert console_messages == []
