"""SEMTRA's synthetic benchmark: recovering four planted rules through noisy features.

python -m benchmarks.semtra_synthetic
"""

import numpy as np
from sklearn.metrics import f1_score

from benchmarks.report import print_table
from rules import WEDD, RoughSetExtractor, TransitionHead

# Each level's range, and the mean that a planted value is drawn around.
LOW, MEDIUM, HIGH = (-np.inf, 0.35, 0.18), (0.35, 0.65, 0.5), (0.7, np.inf, 0.82)
PLANTED = {
    1: {0: HIGH, 2: LOW},
    2: {1: MEDIUM, 4: HIGH},
    3: {3: LOW, 5: HIGH, 7: MEDIUM},
    4: {6: HIGH, 8: LOW},
}
ROWS, ATTRIBUTES, FEATURES, SEEDS = 10_000, 10, 50, 5
# By noise: macro-F1 on covered rows, rule Jaccard, coverage and threshold error.
PAPER = {
    0: (0.879, 0.700, 0.971, 0.014),
    0.02: (0.881, 0.763, 0.963, 0.017),
    0.05: (0.859, 0.638, 0.978, 0.015),
    0.1: (0.881, 0.763, 0.962, 0.018),
    0.15: (0.863, 0.747, 0.958, 0.017),
    0.2: (0.838, 0.743, 0.952, 0.017),
}


def generate(sigma: float, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return features, attributes and classes."""
    random = np.random.default_rng(seed)
    labels = random.permutation(ROWS) % 5
    attributes = random.beta(2, 2, (ROWS, ATTRIBUTES))
    for label, levels in PLANTED.items():
        for attribute, (_, _, mean) in levels.items():
            attributes[labels == label, attribute] = random.normal(mean, 0.06, ROWS // 5).clip(0, 1)
    for _ in range(4):
        satisfied = [
            np.all(
                [(lo < attributes[:, a]) & (attributes[:, a] < hi) for a, (lo, hi, _) in r.items()],
                0,
            )
            for r in PLANTED.values()
        ]
        redraw = (labels == 0) & np.any(satisfied, axis=0)
        attributes[redraw] = random.beta(2, 2, (redraw.sum(), ATTRIBUTES))
    mixing = random.normal(size=(ATTRIBUTES, FEATURES))
    mixing /= np.linalg.norm(mixing, axis=1, keepdims=True)
    standard = (attributes - attributes.mean(axis=0)) / attributes.std(axis=0)
    return standard @ mixing + random.normal(0, sigma, (ROWS, FEATURES)), attributes, labels


def measure(sigma: float, seed: int) -> tuple[float, ...]:
    features, attributes, labels = generate(sigma, seed)
    train, seen, test = slice(6000), slice(8000), slice(8000, None)
    head = TransitionHead(rank=20).fit(features[seen], attributes[seen], np.arange(8000) >= 6000)
    scores = head.transform(features)
    wedd = WEDD().fit(scores[train], labels[train])
    extractor = RoughSetExtractor(0.86, 25, attributes=wedd.attributes_, densities=wedd.densities_)
    rulebook = extractor.fit(wedd.transform(scores[train]), labels[train]).rulebook_
    decisions = rulebook.decide(wedd.transform(scores[test]))
    covered = decisions.covered
    jaccards, errors = [], []
    for label, levels in PLANTED.items():
        ours = [rule for rule in rulebook.rules if rule.consequent == label]
        best = max(ours, key=lambda rule: rule.confidence * rule.support, default=None)
        used = {wedd.attributes_[a.concept] for a in best.antecedents} if best else set()
        jaccards.append(len(used & set(levels)) / len(used | set(levels)))
        for attribute, level in levels.items():
            learned = wedd.highs_[wedd.attributes_ == attribute]
            errors += [np.abs(learned - cut).min() for cut in level[:2] if np.isfinite(cut)]
    f1 = f1_score(labels[test][covered], decisions.classes[covered], average="macro")
    return f1, np.mean(jaccards), covered.mean(), np.mean(errors)


def main() -> None:
    ours = np.array([np.mean([measure(s, seed) for seed in range(SEEDS)], axis=0) for s in PAPER])
    theirs = np.array(list(PAPER.values()))
    rows = zip([*PAPER, "mean"], [*ours, ours.mean(0)], [*theirs, theirs.mean(0)], strict=True)
    print_table(
        ["noise", "macro-F1, covered", "rule Jaccard", "coverage", "threshold error"],
        ([s, *(f"{a:.3f} ({b:.3f})" for a, b in zip(o, t, strict=True))] for s, o, t in rows),
    )


if __name__ == "__main__":
    main()
