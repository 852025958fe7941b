"""How loudly to alert, from an incident's impact on the whole stream."""

import math

from connectors.status import Impact, Severity

CRITICAL_LOSS, WARNING_LOSS = 0.05, 0.01
# With this many labels, measured accuracy replaces the estimate.
ENOUGH_LABELS = 200
# An estimate of no loss is believed only while predictions have moved less than this.
SMALL_SHIFT = 0.05


def severity(impact: Impact, watched: bool | None = None) -> Severity:
    """If only the class mix has changed, `watched` says whether a watched class has moved."""
    usual, measured = impact.reference_accuracy, impact.measured_accuracy
    if usual is not None and measured is not None and impact.labelled >= ENOUGH_LABELS:
        # Severity never falls, so chance alone must not raise it in the end.
        chance = 2 * math.sqrt(measured * (1 - measured) / impact.labelled)
        loss, unsure = usual - measured - chance, False
    elif watched is False:
        return "info"
    elif usual is not None and impact.estimated_accuracy is not None:
        loss, unsure = usual - impact.estimated_accuracy, impact.prediction_shift >= SMALL_SHIFT
    else:
        loss, unsure = impact.reference_confidence - impact.confidence, True
    if loss >= CRITICAL_LOSS:
        return "critical"
    return "warning" if unsure or watched or loss >= WARNING_LOSS else "info"
