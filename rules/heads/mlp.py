"""A small network from pooled features to concepts (Basci et al., 2025)."""

import math

import numpy as np
from scipy.special import expit
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from rules.heads.base import Head

BATCH = 64
STEPS = 1000


class MLPHead(Head):
    """One hidden layer, trained on binary cross-entropy and cut at a half.

    Args:
        hidden: The hidden layer's width.
        penalty: The L2 penalty on the weights.
    """

    def __init__(self, hidden: int = 128, penalty: float = 0.1, min_quality: float = 0.6) -> None:
        self.hidden = hidden
        self.penalty = penalty
        self.min_quality = min_quality

    def _learn(self, features: np.ndarray, targets: np.ndarray) -> None:
        scaler = StandardScaler().fit(features)
        self.mean_, self.scale_ = scaler.mean_, scaler.scale_
        scaled, random = scaler.transform(features), np.random.default_rng(0)
        # scikit-learn takes a single column for one of classes rather than of labels.
        wide = np.tile(targets, 2) if targets.shape[1] == 1 else targets
        unknown = np.isnan(wide)
        beliefs = np.full(wide.shape, 0.5)
        batch = min(BATCH, len(scaled))
        network = MLPClassifier(
            (self.hidden,), alpha=self.penalty, batch_size=batch, random_state=0
        )
        for _ in range(math.ceil(STEPS * batch / len(scaled))):
            # A label drawn from the network's own belief has no gradient on average.
            labels = np.where(unknown, random.random(wide.shape) < beliefs, wide > 0.5)
            network.partial_fit(scaled, labels, classes=np.arange(wide.shape[1]))
            if unknown.any():
                beliefs = network.predict_proba(scaled)
        self.hidden_weights_, self.hidden_bias_ = network.coefs_[0], network.intercepts_[0]
        self.weights_ = network.coefs_[1][:, : targets.shape[1]]
        self.bias_ = network.intercepts_[1][: targets.shape[1]]
        self.thresholds_ = np.full(targets.shape[1], 0.5)

    def _scores(self, features: np.ndarray) -> np.ndarray:
        hidden = (features - self.mean_) / self.scale_ @ self.hidden_weights_ + self.hidden_bias_
        return expit(np.maximum(hidden, 0) @ self.weights_ + self.bias_)
