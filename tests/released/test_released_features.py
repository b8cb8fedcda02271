"""The random features that commit 477e804 saved transform rows as they did."""

import joblib
import numpy as np
import pandas as pd
import pytest

ARCHIVE = "estimators.tar.xz"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_saved_features_transform_the_same(unpacked):
    features, columns, then = joblib.load(unpacked("477e804") / "features.joblib")
    rows = pd.read_parquet(unpacked("477e804") / "new.parquet")
    np.testing.assert_allclose(features.transform(rows[columns]), then, 0, 1e-5)
