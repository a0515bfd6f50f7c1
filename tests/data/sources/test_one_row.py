import numpy as np
import pandas as pd
import pytest
from model_table import assert_identical, for_each, rows

import formreg as fr

DATA = rows()
TERMS = "x + np.log(w) + g + C(copies) + I(g == 'a'):u"


@for_each()
def test_a_dict_or_a_series_gives_what_a_frame_of_that_row_does(case):
    fit = case.fit(DATA, TERMS)
    wanted = fit.predict(DATA.head(1))
    assert_identical(fit.predict(DATA.iloc[0]), wanted)
    assert_identical(fit.predict(DATA.iloc[0].to_dict()), wanted.reset_index(drop=True))


@pytest.mark.parametrize("change", [{"x": "1,5"}, {"x": np.inf}, {"g": "new"}, {"w": -1}])
def test_a_bad_value_gives_the_error_that_it_would_in_a_frame(change):
    fit, row = fr.ols(f"amount ~ {TERMS}", DATA).fit(), DATA.iloc[0].to_dict() | change
    with pytest.raises(fr.DataError) as from_frame:
        fit.predict(pd.DataFrame([row]))
    with pytest.raises(fr.DataError) as from_dict:
        fit.predict(row)
    assert str(from_dict.value) == str(from_frame.value)
