import os
import sysconfig
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

pytest.register_assert_rewrite("faults", "support", "group_member")


def pytest_configure(config):
    from sdc.tasks.core.process import prepare_process

    prepare_process()  # before collection, since a test's module may compute as it is imported
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    # A developer's own Prefect server and history stay out of the tests.
    home = tempfile.TemporaryDirectory(prefix="sdc-prefect-")
    config.add_cleanup(home.cleanup)
    os.environ["PREFECT_HOME"] = home.name
    os.environ.pop("PREFECT_API_URL", None)


@pytest.fixture(scope="session", autouse=True)
def as_on_a_worker():
    import torch

    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def without_own_studies(tmp_path_factory):
    from sdc.tasks.studies import use_own_studies

    use_own_studies(tmp_path_factory.getbasetemp() / "no studies")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("SDC_TEST_DATA"):
        pytest.skip("set SDC_TEST_DATA to a folder of real data sets")
    return Path(os.environ["SDC_TEST_DATA"]).resolve()


@pytest.fixture
def workspace(tmp_path):
    from sdc.flows.new_workspace import create_workspace

    return create_workspace(tmp_path / "workspace")


@pytest.fixture
def browser():
    from browsers import chromium

    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """The test fails if the page logs anything, or asks for what lies elsewhere."""
    with browser.new_page(has_touch=True) as page:
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        yield page
    # A test that was skipped for want of another tool has asked for nothing.
    home = next(iter(requests), "").partition("#")[0].removesuffix("index.html")
    assert [url for url in requests if not url.startswith(("data:", "blob:", home))] == []
    assert complaints == []


@pytest.fixture
def start():
    """Start a command in the background. It is killed after the test, at the latest."""
    from faults import Driver

    drivers = []

    def start(folder, *words, env=None):
        drivers.append(Driver(folder, words, env))
        return drivers[-1]

    yield start
    for driver in drivers:
        driver.process.kill()
        driver.process.wait()
