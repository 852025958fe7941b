"""The model of the stored examples. It must never change."""

from torch import nn


def build():
    features = [nn.Conv2d(3, 8, 3, stride=2), nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*features, nn.Linear(8, 2))
