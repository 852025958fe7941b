"""A retrained model beside the baseline's, as the text that `replay --retrained` prints."""

from collections.abc import Iterator, Sequence

from monitor.impact.side_by_side import GroupScores, SideBySide

MAX_CLASSES = 20
LEGEND = """\
The retrained model is compared with the baseline's on the same images. "Changed" is the share of
images whose predicted class has changed. "Before" and "after" are the accuracies on the labelled
images, of which the retrained model gets some right that were wrong ("mended"), and the reverse."""
HEADER = "  images  changed  labels  before   after  mended  broken"


def render_side_by_side(result: SideBySide) -> str:
    """A table for the whole stream, one for the classes, and one for each incident's rules."""
    lines = [LEGEND, *_table("images", result.stream)]
    lines += _table("class", result.classes[:MAX_CLASSES])
    if len(result.classes) > MAX_CLASSES:
        lines.append(f"  --json also lists the other {len(result.classes) - MAX_CLASSES} classes.")
    for incident_id, rules in result.rules.items():
        if rules:
            lines += _table(f"rule of incident {incident_id}", rules)
    if not any(group.labelled for group in result.stream):
        lines += ["", "Only labels can show which model is right; give them in --table."]
    return "\n".join(lines)


def _table(title: str, groups: Sequence[GroupScores]) -> Iterator[str]:
    yield ""
    yield f"{HEADER}  {title}"
    for group in groups:
        before = _percentage(group.baseline_accuracy)
        after = _percentage(group.retrained_accuracy)
        yield (
            f"  {group.images:6}  {group.changed:7.1%}  {group.labelled:6}  {before:>6}  {after:>6}"
            f"  {group.mended:6}  {group.broken:6}  {group.name}"
        )


def _percentage(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"
