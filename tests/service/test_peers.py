"""Webhooks, HTTP clients, records and readers of the output that do not behave."""

import logging
import os
import socket
import subprocess
import sys
import threading
from contextlib import closing, suppress

import pytest
from werkzeug import Response

from connectors import webhook
from monitor.util import logs
from monitor.web import server
from tests.services.processes import wait_for
from tests.services.stepping import in_thread


@pytest.mark.parametrize("start", [b"", b"HTTP/1.1 200 OK\r\nServer: "])
def test_a_webhook_that_drips_its_reply_times_out(monkeypatch, start):
    monkeypatch.setattr(webhook, "TIMEOUT_S", 0.3)

    def drip(stop):
        connection, _ = listener.accept()
        with connection, suppress(ConnectionError):
            connection.sendall(start)
            # Whoever waits for all of these bytes sees a whole reply, or a bad one.
            for _ in range(2000):
                connection.sendall(b"x")
                stop.wait(0.01)

    with socket.create_server(("127.0.0.1", 0)) as listener, in_thread(drip):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        assert webhook.Webhook(url).post("a:opened", "{}") == "timed out"


@pytest.fixture
def connect(monkeypatch):
    """Opens a connection to a server that echoes the query and the body, or sends 30 MB."""
    monkeypatch.setattr(server, "CONNECTION_TIMEOUT_S", 0.3)

    def echo(request):
        if request.path == "/large":
            return Response(bytes(30_000_000))
        return Response(f"{request.args.get('incident')} {request.get_data()}")

    with closing(server.Server("127.0.0.1:0", [], lambda: True, echo)) as served:
        yield lambda: socket.create_connection(("127.0.0.1", served.server_port))


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"GET / HTTP/1.1\r\nHost",
        b"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf",
        b"GET /large HTTP/1.1\r\n\r\n",
    ],
)
def test_a_client_that_stalls_is_dropped_without_a_traceback(connect, capfd, monkeypatch, sent):
    dropped = threading.Event()
    monkeypatch.setattr(server.Server, "close_request", lambda _, r: (r.close(), dropped.set()))
    with connect() as client:
        client.sendall(sent)
        wait_for("the server to give up", dropped.is_set, pause=0.05)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("raw", "read"), [(b"\xff", "%FF"), ("ä+%C3%B6".encode(), "ä ö")])
def test_raw_bytes_in_a_query_are_read_as_if_they_were_escaped(connect, capfd, raw, read):
    with connect() as client, client.makefile("rb") as reply:
        client.sendall(b"GET /?incident=" + raw + b" HTTP/1.1\r\n\r\n")
        assert reply.read().decode().endswith(f"\r\n\r\n{read} b''")
    assert capfd.readouterr().err == ""


def test_text_from_a_record_cannot_begin_a_line_of_the_log(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    logs.set_up()
    value = "red\r\n2026-01-01 ERROR forged\x1b[2J\u2028ä"
    logging.getLogger("monitor").error("colour=%s", value, exc_info=ValueError(value))
    first, *others = capsys.readouterr().err.splitlines()
    assert first.endswith(r"colour=red\r\n2026-01-01 ERROR forged\x1b[2J\u2028ä")
    assert [line[:2] for line in others] == ["  ", "  "]


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_command_ends_quietly_when_its_output_is_no_longer_read(
    brokers, topic, tmp_path, unbuffered
):
    (tmp_path / "a.png").touch()
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = ["-m", "monitor", "send", tmp_path, "--brokers", brokers, "--topic", topic]
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with os.fdopen(write_end, "wb") as pipe:
        result = subprocess.run(
            [sys.executable, *command], stdout=pipe, stderr=subprocess.PIPE, env=environment
        )
    assert (result.returncode, result.stderr) == (141, b"")
