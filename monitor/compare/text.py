"""A comparison as plain text, which `compare` prints."""

import textwrap
from collections.abc import Iterator

from monitor.compare.comparison import Difference

WIDTH = 100
VERDICTS = {
    "explained": "The rules account for the difference.",
    "tentative": "The rules hold, but they may not be the whole cause.",
    "unexplained": "No rule describes the difference. More images or concepts may find one.",
}


def render(difference: Difference) -> str:
    """Say in sentences whether the images differ from the reference, and in what.

    Examples
    --------
    >>> print(render(Difference(reference_images=40, images=30, p_value=0.62, different=False)))
    driftwhy found no difference between the 30 images and the 40 of the reference (p = 0.62).
    A difference in just a few of the images would need more of them to show.
    """
    return "\n".join(_describe(difference))


def _describe(difference: Difference) -> Iterator[str]:
    images = f"{difference.images:,} images"
    reference = f"{difference.reference_images:,} of the reference (p = {difference.p_value:.2g})"
    if not difference.verdict:
        yield f"driftwhy found no difference between the {images} and the {reference}."
        yield "A difference in just a few of the images would need more of them to show."
        return

    yield f"The {images} differ from the {reference}."
    yield f"Verdict: {difference.verdict}. {VERDICTS[difference.verdict]}"
    for rule in difference.rules:
        yield ""
        yield f"  {rule.text}"
        yield (
            f"    This rule matches {rule.frequency:.0%} of the images and "
            f"{rule.reference_frequency:.0%} of the reference."
        )
    for suspect in difference.antecedents:
        if suspect.detail or suspect.advice:
            yield ""
            yield textwrap.fill(f"{suspect.text}: {suspect.detail} {suspect.advice}", WIDTH)
    yield ""
    yield f"The most clearly different images are {', '.join(difference.examples)}."
