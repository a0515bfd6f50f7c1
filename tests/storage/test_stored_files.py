"""Every stored model file still opens and gives its answers. fixtures/make.py writes them."""

import io
import json
import pickle
import runpy
from pathlib import Path

import pytest
from model_table import CASES
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from smooth_table import SMOOTH_CASES
from timed_table import TIMED_CASES
from visit_table import VISIT_CASES

import formreg as fr
from formreg.storage.files import FORMAT_VERSION

FOLDER = Path(__file__).parent / "fixtures"
FILES = sorted(FOLDER.glob("v*/*.json"))


def test_every_model_has_a_file_in_the_present_format():
    stored = {path.stem for path in FOLDER.glob(f"v{FORMAT_VERSION}/*.json")}
    assert {case.name for case in (*CASES, *TIMED_CASES, *SMOOTH_CASES, *VISIT_CASES)} <= stored, (
        "run tests/storage/fixtures/make.py"
    )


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
    if "times" in expected:
        chances = fit.predict(expected["data"], times=expected["times"])
        assert_allclose(chances, expected["chances"], rtol=1e-11)


PICKLES = sorted(FOLDER.glob("v*/pickles/*.pickle"))
answers = runpy.run_path(str(FOLDER / "make_pickles.py"))["answers"]


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: f"{path.parents[1].name}/{path.stem}")
def test_a_stored_pickle_gives_its_answers(path):
    expected = json.loads(path.with_suffix(".expected").read_bytes())
    opened = pickle.loads(path.read_bytes())
    assert_allclose(answers(opened), expected, rtol=1e-8, atol=1e-12)
    assert_allclose(answers(pickle.loads(pickle.dumps(opened))), expected, 1e-8, 1e-12)


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: f"{path.parents[1].name}/{path.stem}")
def test_a_new_pickle_names_nothing_of_formreg_that_could_move(path):
    named = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    Watching(io.BytesIO(pickle.dumps(pickle.loads(path.read_bytes())))).load()
    assert {name for name in named if not name.startswith("numpy")} <= {
        "formreg.results.saving.restore",
        "formreg.inference.bootstrap.restore",
        "formreg.sklearn.FormulaRegressor",
        "formreg.sklearn.FormulaClassifier",
    }


def test_a_pickled_bootstrap_keeps_its_labels():
    fit = fr.mnlogit("island ~ bill_length_mm", fr.datasets.load("penguins").dropna()).fit()
    drawn = fit.bootstrap(reps=20)
    opened = pickle.loads(pickle.dumps(drawn))
    assert_frame_equal(opened.draws, drawn.draws)
    assert_frame_equal(opened.tidy(method="bca"), drawn.tidy(method="bca"))
    assert opened.tidy().attrs == drawn.tidy().attrs


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_file_is_saved_again_in_the_present_format(path, tmp_path):
    fr.load(path).save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_bytes())["format_version"] == FORMAT_VERSION
    assert str(fr.load(tmp_path / "again.json").summary()) == str(fr.load(path).summary())
