import pytest

from episode_dsl.discovery.challenger import trials


@pytest.fixture(autouse=True, scope="module")
def few_subjects():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trials, "SUBJECTS", 12)
        yield
