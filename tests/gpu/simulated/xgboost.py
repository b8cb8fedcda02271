"""A stand-in for XGBoost's classifier, which claims the device that it is given."""

import json

from sklearn.naive_bayes import GaussianNB

__version__ = "0+simulated"


class XGBClassifier(GaussianNB):
    def __init__(self, device):
        super().__init__()
        self.device = device

    def get_booster(self):
        return self

    def save_config(self):
        return json.dumps({"learner": {"generic_param": {"device": f"{self.device}:0"}}})
