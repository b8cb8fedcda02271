"""An estimator that commit c894cb9 saved loads in a program that has imported nothing of ours."""

import subprocess
import sys

import pytest

ARCHIVE = "estimators.tar.xz"
PROGRAM = """
import pickle, joblib
first = pickle.load(open("regressor-numpy-fitted.pickle", "rb"))
second = joblib.load("classifier-pandas-calibrated.joblib")
import pipeline
assert (type(first), type(second)) == (pipeline.ELMRegressor, pipeline.ELMClassifier)
assert first.predict([[0.0] * first.n_features_in_]).shape == (1,)
"""


@pytest.mark.slow
def test_an_estimator_loads_before_the_package_is_imported(unpacked):
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=unpacked("c894cb9"), check=True)
