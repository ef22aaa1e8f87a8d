import pytest

from episode_dsl import write_report
from tests.report import trial


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("trial")


@pytest.fixture(scope="session")
def result(folder):
    found = trial.check(folder)
    found.save(folder)
    return found


@pytest.fixture(scope="session")
def reports(result, folder):
    """The three formats for people, by their endings."""
    paths = {ending: folder / f"report.{ending}" for ending in ("html", "pdf", "docx")}
    for path in paths.values():
        write_report(folder / "certificate.json", path)
    return paths
