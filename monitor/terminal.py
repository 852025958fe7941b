"""The status in words."""

from collections.abc import Iterator
from datetime import UTC, datetime

from connectors.prometheus import MAX_ANTECEDENTS
from connectors.status import IncidentStatus, Status

VERDICTS = {
    "explained": "these rules account for the drift",
    "tentative": "these rules hold, but miss some of the drift or also match normal images",
    "unexplained": "no rule over the known concepts holds",
    "pending": "too few images since the onset to judge",
}


def render(status: Status) -> str:
    count = len(status.incidents)
    outcome = f"{count} incident{'s' * (count > 1)}" if count else "no incident"
    if status.state == "suspect":
        outcome += ", and a suspicion that is not confirmed"
    lines = [f"{status.images} images, {status.skipped} skipped: {outcome}."]
    for incident in status.incidents:
        lines += ["", *_incident(incident)]
    return "\n".join(lines)


def _incident(incident: IncidentStatus) -> Iterator[str]:
    since = f"image {incident.onset}"
    if incident.start_time is not None:
        since += f" ({datetime.fromtimestamp(incident.start_time, UTC):%F %T} UTC)"
    ending = "still open" if incident.resolved_at is None else f"resolved at {incident.resolved_at}"
    yield f"Drift since {since}, about {incident.share:.0%} of images."
    yield f"Incident {incident.id} opened at image {incident.detected_at}, {ending}."
    yield f"Verdict: {incident.verdict} ({VERDICTS[incident.verdict]})."
    if incident.rules:
        yield ""
        for rule in incident.rules:
            shares = f"{rule.frequency:.1%} of the stream, {rule.reference_frequency:.1%}"
            yield f"  {rule.text}   ({shares} of the reference)"
        yield ""
        yield "  rank  stream  reference  antecedent"
        for rank, a in enumerate(incident.antecedents[:MAX_ANTECEDENTS], 1):
            yield f"  {rank:4}  {a.frequency:6.1%}  {a.reference_frequency:9.1%}  {a.text}"
        yield ""
    yield f"Most drifted: {', '.join(incident.examples)}"
