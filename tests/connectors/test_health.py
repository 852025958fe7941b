import subprocess

from tests.services.alerting import RULES
from tests.services.processes import program


def test_promtool_passes_the_health_alerts_unit_tests():
    command = [program("promtool"), "test", "rules", RULES.with_name("health.test.yml")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
