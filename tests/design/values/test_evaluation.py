import numpy as np
import pytest
from every_model import survey

import formreg as fr


def test_a_sum_of_conditions_is_a_count():
    data = survey()
    found = fr.ols("score ~ 0 + I((x > 0) + flag)", data).exog[:, 0]
    np.testing.assert_array_equal(found, (data.x > 0).astype(int) + data.flag.astype(int))


def test_computed_levels_are_not_rounded_because_the_first_is_whole():
    data = {"k": [1, 2, 3, 1, 2, 3], "y": [1.0, 2, 4, 3, 5, 7]}
    names = fr.ols("y ~ C(k.map({1: 1, 2: 2.25, 3: 2.75}))", data).exog_names
    assert [name.rpartition("[")[2] for name in names[1:]] == ["T.2.25]", "T.2.75]"]


def test_numbers_as_text_do_not_depend_on_their_dtype():
    data = survey()
    fit = fr.ols("score ~ I(count.astype(str) == '2')", data).fit()
    found = fit.design_matrix(data.astype({"count": float})).iloc[:, 1]
    np.testing.assert_array_equal(found, data["count"] == 2)


def test_np_where_may_guard_a_log():
    data = survey()
    found = fr.ols("score ~ 0 + np.where(x > 0, np.log(x), 0)", data).exog[:, 0]
    np.testing.assert_allclose(found, np.log(data.x.where(data.x > 0, 1)))


def test_a_function_cannot_write_to_the_frame():
    def vandal(column):
        column *= 2
        return column

    data = survey()
    fr.ols("score ~ vandal(x)", data, env={"vandal": vandal}).fit()
    assert data.equals(survey())


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("pd.cut(size, 3)", "list of edges"),
        ("pd.cut(size, [2, 4, 6])", "no label"),
        ("group.replace('west')", "old and a new"),
        ("x.apply('cumsum')", "cannot be computed"),
        ("I(x + np.arange(240))", "many values"),
        ("I(x & flag)", "take conditions"),
        ("I(count.astype(str))", r"astype\(float\).*C\(I"),
        ("np.log(group)", "'group' holds text"),
        ("I(x == 'a')", "mixes text with numbers"),
        ("C(count, Treatment(9))", "reference 9"),
        ("C(group, levels=['north'])", "leaves out"),
        ("C(size, Poly)", "past 95 levels"),
    ],
)
def test_an_expression_that_cannot_work_says_why(terms, cause):
    with pytest.raises(fr.FormregError, match=cause):
        fr.ols(f"score ~ {terms}", survey()).fit()
