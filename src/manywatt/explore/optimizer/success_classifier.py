"""The probability that a run succeeds."""

import numpy as np
from scipy.special import log_ndtr

from manywatt.arrays import Bools, Floats
from manywatt.surrogate.gaussian_process import GaussianProcess, ProcessInputs


class SuccessClassifier:
    """A Gaussian process on +1 and -1. The probability is 1 until it has seen both."""

    def __init__(self, features: Floats, succeeded: Bools, relevance: Floats | float = 0.0) -> None:
        self._process = None
        if succeeded.any() and not succeeded.all():
            inputs, labels = ProcessInputs.from_points(features), np.where(succeeded, 1.0, -1.0)
            self._process = GaussianProcess.fit(inputs, labels, relevance)

    def predict_log_probability(self, features: Floats) -> Floats:
        if self._process is None:
            return np.zeros(len(features))
        mean, variance = self._process.predict(ProcessInputs.from_points(features))
        return np.asarray(log_ndtr(mean / np.sqrt(variance + 1e-4)))
