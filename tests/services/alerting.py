"""Prometheus with the shipped alert rules, Alertmanager, and a webhook that keeps what it gets."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from tests.services.processes import fetch, free_port, program, running

RULES = Path(__file__).parents[2] / "deploy" / "prometheus" / "alerts.yml"


@contextmanager
def webhook(answer=lambda: 200):
    """Yield its URL, and the list of what it has answered with 200."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(length := int(self.headers["Content-Length"]))
            if (code := answer()) == 200 and len(body) == length:
                received.append(json.loads(body))
            self.send_response(code)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


@contextmanager
def alerting(folder, target, route, prometheus=None):
    """Scrape `target` each second, and yield the list of notifications delivered so far.

    `route` overrides Alertmanager's intervals. Both programs read JSON as YAML.
    """
    manager, prometheus = f"127.0.0.1:{free_port()}", prometheus or f"127.0.0.1:{free_port()}"
    with webhook() as (url, received):
        receivers = [{"name": "hook", "webhook_configs": [{"url": url}]}]
        (folder / "alertmanager.yml").write_text(
            json.dumps({"route": {"receiver": "hook", **route}, "receivers": receivers})
        )
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES), str(RULES.with_name("health.yml"))],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [manager]}]}]},
            "scrape_configs": [{"job_name": "driftwhy", "static_configs": [{"targets": [target]}]}],
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        manager_command = [
            program("prometheus-alertmanager", "alertmanager"),
            f"--config.file={folder}/alertmanager.yml",
            f"--storage.path={folder}/alertmanager",
            f"--web.listen-address={manager}",
            "--cluster.listen-address=",
        ]
        prometheus_command = [
            program("prometheus"),
            f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/prometheus",
            f"--web.listen-address={prometheus}",
        ]

        def manager_is_up():
            return fetch(f"http://{manager}/-/ready")

        def prometheus_is_connected():
            scraping = "driftwhy" in fetch(f"http://{prometheus}/api/v1/query?query=up")
            return scraping and manager in fetch(f"http://{prometheus}/api/v1/alertmanagers")

        with (
            running(manager_command, folder / "alertmanager.log", manager_is_up),
            running(prometheus_command, folder / "prometheus.log", prometheus_is_connected),
        ):
            yield received
