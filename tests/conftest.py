import pytest
from hypothesis import settings

pytest.register_assert_rewrite("harness", "exports")

from harness import MODES, VERSIONS, Lab, interpreter, program  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


#: The tests of these files compare times, so `tools/test` runs them one at a time.
TIMED = {"native", "tasks", "virtual_time"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem.removeprefix("test_") in TIMED:
            item.add_marker("timed")


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        options = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]
        yield playwright.chromium.launch(executable_path=program("chromium"), args=options)


@pytest.fixture
def visit(browser):
    """Opens a page with the network off. It must raise no error, and ask for nothing but itself."""
    faults, contexts = [], []

    def visit(path, view="", **options):
        contexts.append(browser.new_context(offline=True, viewport={"width": 1300, "height": 900}, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or faults.append(request.url))
        page.goto(f"{path.as_uri()}#{view}")
        if page.locator("#flame").count():
            page.wait_for_selector("body[data-ready]")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture(params=VERSIONS)
def python(request):
    return interpreter(request.param)


@pytest.fixture(params=["preempt", "stop"])
def capture(request):
    return "--capture", request.param


@pytest.fixture(params=MODES)
def mode(request):
    return MODES[request.param]
