"""Every stored model file still opens and gives its answers. fixtures/make.py writes them."""

import json
from pathlib import Path

import pytest
from model_table import CASES
from numpy.testing import assert_allclose, assert_array_equal

import formreg as fr
from formreg.storage.files import FORMAT_VERSION

FOLDER = Path(__file__).parent / "fixtures"
FILES = sorted(FOLDER.glob("v*/*.json"))


def test_every_model_has_a_file_in_the_present_format():
    stored = {path.stem for path in FOLDER.glob(f"v{FORMAT_VERSION}/*.json")}
    assert {case.name for case in CASES} <= stored, "run tests/storage/fixtures/make.py"


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_file_gives_its_answers(path):
    fit, expected = fr.load(path), json.loads(path.with_suffix(".expected").read_bytes())
    assert list(fit.params.index) == expected["terms"]
    assert_array_equal(fit.params, expected["params"])
    assert_array_equal(fit.metrics[list(expected["metrics"])], list(expected["metrics"].values()))
    # Another machine's BLAS may sum in another order.
    assert_allclose(fit.predict(expected["data"]), expected["predictions"], rtol=1e-11)
    assert_allclose(fit.tidy()["std_error"], expected["std_errors"], rtol=1e-11)
    assert fit.formula in str(fit.summary())
