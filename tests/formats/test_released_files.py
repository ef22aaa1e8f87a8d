"""Each folder holds the files of one released format version. They are never regenerated."""

import json
from pathlib import Path

import pandas as pd
import pytest

import episode_dsl
from episode_dsl.certificate.document import FORMAT_VERSION as CERTIFICATE_VERSION
from episode_dsl.model.fitted import FORMAT_VERSION as MODEL_VERSION

FOLDERS = sorted(Path(__file__).parent.glob("v*"))


def test_the_current_versions_are_kept_here():
    for name, version in (("model.json", MODEL_VERSION), ("certificate.json", CERTIFICATE_VERSION)):
        assert version in [json.loads((folder / name).read_text())["format_version"] for folder in FOLDERS]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_certificate_rechecks_with_its_signature(folder):
    assert episode_dsl.recheck(folder / "certificate.json", key=folder / "key.pub").problems == ()


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_model_predicts_what_it_did(folder):
    recorded = pd.read_csv(folder / "predicted.csv")
    rows = recorded.iloc[:, : recorded.columns.get_loc("time") + 1]
    predicted = episode_dsl.predict(folder / "model.json", rows, interval=0.9)
    pd.testing.assert_frame_equal(predicted, recorded, rtol=1e-9)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_stored_files_still_make_a_report(folder, tmp_path):
    episode_dsl.write_report(folder / "certificate.json", tmp_path / "report.html")
    assert "Typical trough" in (tmp_path / "report.html").read_text()
