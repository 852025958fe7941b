"""`driftwhy replay`."""

import json
from collections import defaultdict

from connectors.errors import InputError
from monitor.analyser import Analyser, Refit
from monitor.baseline import Baseline
from monitor.settings.commands import ReplaySettings
from monitor.stored import observe
from monitor.terminal import render


def main(settings: ReplaySettings) -> int:
    baseline = Baseline.load(settings.baseline)
    scores: dict[str, dict[str, float]] = defaultdict(dict)

    def keep_scores(refit: Refit) -> None:
        probabilities = refit.explanation.probabilities.tolist()
        ids = refit.window.observations.ids
        scores[refit.window.incident.id].update(zip(ids, probabilities, strict=True))

    analyser = Analyser(baseline, settings, on_refit=keep_scores)
    for batch in observe(baseline, settings, settings):
        analyser.feed(batch)
    analyser.finish()
    status = analyser.status()
    if not status.images:
        raise InputError(
            f"none of the {status.skipped + status.filtered} records is a usable image"
        )
    if settings.as_json:
        result = status.to_json()
        del result["last_refit_time"]  # the one value that would differ between replays
        for incident in result["incidents"]:
            incident["scores"] = scores[incident["id"]]
        print(json.dumps(result, ensure_ascii=False))
    else:
        print(render(status))
    return int(settings.fail_on_drift and bool(status.incidents))
