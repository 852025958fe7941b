"""The manual agrees with the code, and its links lead somewhere."""

import os
import re
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import SecretStr

import rules
from connectors.metrics.drift import StatusCollector
from connectors.metrics.health import Health, HealthCollector
from connectors.metrics.remote import RemoteCollector, RemoteHealth
from monitor.settings.commands import COMMANDS
from tests.connectors.test_prometheus import INCIDENT, STATUS
from tests.services.alerting import alert_rules

ROOT = Path(__file__).parents[1]
RUNBOOK_PARTS = ["Meaning", "Check", "Fix", "How it clears"]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def markdown_files():
    """Yield the repository's Markdown files, without those of tools and builds."""
    for folder, subfolders, names in os.walk(ROOT):
        subfolders[:] = [name for name in subfolders if name[0] != "." and name != "build"]
        for name in sorted(names):
            if name.endswith(".md"):
                yield Path(folder, name)


def prose(path):
    """Return a Markdown file's text without its fenced code blocks."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", path.read_text(encoding="utf-8"))


def anchors(path):
    """Return the anchors that GitHub gives to a file's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(path))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, path):
    """Return whether a relative link in the file at `path` leads to a file, and to its anchor."""
    name, _, anchor = link.partition("#")
    target = path.parent / name if name else path
    if not target.exists():
        return False
    return not anchor or anchor in anchors(target)


def metric_names():
    """Return the name of every metric that a daemon or an encoder can serve."""
    status = replace(STATUS, incidents=(replace(INCIDENT, class_mix=("truck",)),))
    health = Health(
        kafka_up=True,
        lag={"images": 0},
        seconds={"model": 1},
        encoded={"observed": 1},
        expired=0,
        store_up=True,
        checkpoint_time=1,
        state_lost_time=0,
        refit_failures=0,
        webhook_pending=0,
        webhook_failures=0,
        page="http://localhost",
    )
    families = [
        *StatusCollector("gate", lambda: status).collect(),
        *HealthCollector("gate", lambda: health).collect(),
        *RemoteCollector("gate", lambda: RemoteHealth(True, 0, True)).collect(),
    ]
    return {sample.name for family in families for sample in family.samples}


@pytest.mark.parametrize(
    "path", list(markdown_files()), ids=lambda path: str(path.relative_to(ROOT))
)
def test_every_relative_link_resolves(path):
    links = re.findall(r"\]\(([^)\s]+)\)", prose(path))
    relative = [link for link in links if not re.match(r"[a-z]+:", link)]
    assert [link for link in relative if not resolves(link, path)] == []


@pytest.mark.parametrize("rule", alert_rules(), ids=lambda rule: rule["alert"])
def test_every_alert_points_at_a_whole_section_of_the_runbook(rule):
    link, _, anchor = rule["annotations"]["runbook"].rpartition("#")
    assert "driftwhy_runbook_info" in link
    assert anchor == rule["alert"].lower()
    _, heading, rest = page("runbook.md").partition(f"\n## {rule['alert']}\n")
    assert heading
    section = rest.split("\n## ")[0]
    assert re.findall(r"(?m)^\*\*(.*?)\.\*\*", section) == RUNBOOK_PARTS
    check = section[section.index("**Check.**") : section.index("**Fix.**")]
    assert re.search(r"```(sh|promql)\n", check)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_command_line_page_has_every_flag(command):
    settings = COMMANDS[command]
    expected = [f"`driftwhy {command} "]
    for name, field in settings.model_fields.items():
        if field.annotation == SecretStr | None:
            expected.append(f"`DRIFTWHY_{name.upper()}`")
        elif name not in settings.positional:
            flag = (field.alias or name).replace("_", "-")
            expected.append(f"`--{flag}`")
    text = page("cli.md")
    assert [entry for entry in expected if entry not in text] == []


def test_the_metrics_page_has_every_metric():
    assert set(re.findall(r"`(driftwhy_\w+)[`{]", page("metrics.md"))) == metric_names()


def test_the_runbook_queries_only_metrics_that_exist():
    assert set(re.findall(r"driftwhy_\w+", page("runbook.md"))) <= metric_names()


def test_the_rules_page_has_every_exported_name():
    text = page("python.md")
    assert [name for name in rules.__all__ if f"`{name}`" not in text] == []
