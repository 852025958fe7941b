"""An audit as titled tables, which the terminal and the report both show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from monitor.audit.rulebook import Findings

Plot = Literal["bars", "lines"] | None

TOP_ANTECEDENTS = 20
MIMICS = {
    "model": "the classifier's predictions",
    "drift": "the flags, with both sides weighed equally",
}


@dataclass(frozen=True)
class Section:
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    plot: Plot = None  # of the columns that hold fractions

    @property
    def scales(self) -> list[float]:
        """Return the value that fills each column's bars: 1, unless the column goes higher."""
        columns = zip(*self.rows, strict=True)
        return [max([1, *(v for v in column if isinstance(v, float))]) for column in columns]


def sections(findings: Findings) -> Iterator[Section]:
    for rulebook in filter(None, (findings, findings.get("model_rulebook"))):
        yield from _rulebook(rulebook)
    if accuracy := findings["model_accuracy"]:
        note = "Against the images' labels."
        yield Section(
            "The classifier's accuracy", note, ["images", "accuracy"], list(accuracy.items())
        )
    yield from _heads(findings["heads"])
    if zero_shot := findings["zero_shot"]:
        rows = [*_rows(zero_shot["classes"], "class", "prototype", "template")]
        rows.append(["mean", zero_shot["prototype"], zero_shot["template"]])
        note = "Accuracy on classes that the reference lacks, named from their attributes alone."
        yield Section("Zero-shot transfer", note, ["class", "prototype", "template"], rows, "bars")


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "–" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def _rulebook(found: Findings) -> Iterator[Section]:
    name = f"{found['rulebook'].capitalize()} rulebook"
    concepts = f"the {found['head']} head's" if found["head"] else "supplied"
    figures = ("images", "fidelity_all", "fidelity_covered", "coverage", "conflict_rate")
    yield Section(
        name,
        f"It mimics {MIMICS[found['rulebook']]}; always saying one class would have fidelity "
        f"{found['constant_fidelity']:.3f}.\nExtractor: {found['extractor']}, on {concepts} "
        f"concepts. Rules: {found['rule_count']}, with {found['mean_antecedents']:.1f} antecedents "
        "on average.",
        ["", "images", "fidelity", "fidelity where covered", "coverage", "conflicts"],
        [
            [part, *map(of.get, figures)]
            for part, of in (("held out", found), ("training", found["training"]))
        ],
    )
    if trace := found.get("trace"):
        outcome = "No rule matches, so the rulebook abstains."
        if trace["rule"]:
            agrees = "agrees" if trace["decision"] == trace["target"] else "disagrees"
            outcome = (
                f"The rulebook {agrees}: {trace['rule']} (confidence {trace['confidence']:.2f}, "
                f"support {trace['support']}, {trace['match']} match"
                f"{', after a conflict' * trace['conflict']})."
            )
        rows = _rows(trace["antecedents"], "holds", "text")
        note = f"The class to mimic is {trace['target']}. {outcome}"
        yield Section(f"{name}: trace of {trace['id']}", note, ["holds", "antecedent"], rows)
    rules = _rows(found["rules"], "confidence", "support", "text")
    yield Section(f"{name}: rules", "", ["confidence", "support", "rule"], rules)
    top = found["antecedents"][:TOP_ANTECEDENTS]
    flagged = any(antecedent["drifted_frequency"] is not None for antecedent in top)
    yield Section(
        f"{name}: antecedents",
        "The share of images that satisfy a rule containing each.",
        ["antecedent", *(("drifted", "clean") if flagged else ("audited", "reference"))],
        _rows(top, "text", "frequency", "reference_frequency"),
        "bars",
    )
    yield Section(
        f"{name}: fidelity against depth",
        "",
        ["depth", "rules", "held out", "training", "coverage"],
        _rows(
            found["by_depth"],
            "depth",
            "rule_count",
            "fidelity_all",
            "training_fidelity",
            "coverage",
        ),
        "lines",
    )
    if granules := found.get("granules"):
        yield Section(
            f"{name}: granules",
            f"The training images form {granules['count']} granules. {granules['boundary']:.1%} "
            "of the images lie in the boundary, where the concepts cannot tell classes apart.",
            ["class", "images in its lower approximation"],
            list(granules["lower_approximation"].items()),
        )
    if stability := found.get("stability"):
        yield Section(
            f"{name}: stability",
            "With noise of so many deviations on each concept's score.",
            ["noise", "same rule", "same decision", "coverage", "conflicts"],
            [list(row.values()) for row in stability],
        )


def _heads(heads: dict[str, Findings]) -> Iterator[Section]:
    figures = [
        key
        for key in ("quality", "accuracy", "clean_accuracy", "drifted_accuracy")
        if key in heads["mlp"]
    ]
    yield Section(
        "Heads",
        "Means over all concepts. Quality is balanced accuracy on held-out images: 0.5 is chance.",
        ["head", "concepts read", *(key.replace("_", " ") for key in figures)],
        [
            [kind, sum(c["readable"] for c in head["concepts"]), *map(head.get, figures)]
            for kind, head in heads.items()
        ],
    )
    by_concept = list(zip(*(head["concepts"] for head in heads.values()), strict=True))
    yield Section(
        "Concept quality",
        "A head leaves out a concept that it reads too poorly, or has too few examples of.",
        ["concept", *heads, "left out by"],
        [
            [
                row[0]["concept"],
                *(concept["quality"] for concept in row),
                ", ".join(kind for kind, c in zip(heads, row, strict=True) if not c["readable"]),
            ]
            for row in by_concept
        ],
        "bars",
    )
    if "drifted_accuracy" in figures:
        worst = sorted(by_concept, key=lambda row: sum(map(_change, row)))[:TOP_ANTECEDENTS]
        yield Section(
            "Concept accuracy under drift",
            "The largest falls first: these are the parts of the network that fail.",
            ["concept", *(f"{kind} {part}" for kind in heads for part in ("clean", "drifted"))],
            [[row[0]["concept"], *(c[key] for c in row for key in figures[2:])] for row in worst],
        )
    if correlation := heads.get("correlation"):
        rows = _rows(correlation["concepts"], "concept", "kernel", "correlation")
        note = "The kernel whose norm has the highest point-biserial correlation with each concept."
        yield Section("Kernels", note, ["concept", "kernel", "correlation"], rows, "bars")
    ranked = sorted(heads["transition"]["concepts"], key=lambda c: -c["selection_score"])
    yield Section(
        "Attribute salience",
        "The transition matrix's column lengths, its held-out errors, and the score of the two.",
        ["attribute", "salience", "error", "score", "selected"],
        _rows(ranked, "concept", "salience", "error", "selection_score", "selected"),
        "bars",
    )


def _change(concept: Findings) -> float:
    before, after = concept["clean_accuracy"], concept["drifted_accuracy"]
    return 0 if before is None or after is None else after - before


def _rows(records: Sequence[Findings], *keys: str) -> list[list[Any]]:
    return [[record[key] for key in keys] for record in records]
