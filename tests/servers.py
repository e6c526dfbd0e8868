"""Real servers on this machine's loopback: HTTPS, S3 and `luigid`, and a relay that drops connections."""

import json
import os
import shutil
import socket
import socketserver
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

import flask
import pytest
from werkzeug.serving import WSGIRequestHandler, make_server

from tests.support import BIN, wait_until

HOST = "127.0.0.1"
KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "only-for-this-test"}


def free_ports(number):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(number)]


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def needs(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


@contextmanager
def _threaded(server):
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def _started(line, folder, port):
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(line, cwd=folder, stdout=log, stderr=log)
    try:
        wait_until(lambda: answers(port) or server.poll() is not None)
        assert server.poll() is None, (folder / "server.log").read_text()[-2000:]
        yield port
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def luigid(tmp_path):
    [port] = free_ports(1)
    line = [BIN / "luigid", "--address", HOST, "--port", str(port), "--state-path", tmp_path / "state"]
    with _started(line, tmp_path, port):
        yield port


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class Web:
    """Serves a folder over HTTPS. `asked` has each request's path and the bytes sent; `intercept` may answer first."""

    def __init__(self, folder):
        self.folder, self.asked, self.intercept = folder, [], lambda name: None
        self.certificate, key = folder / "certificate.pem", folder / "key.pem"
        line = [needs("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
        line += ["-subj", "/CN=test", "-addext", f"subjectAltName=IP:{HOST}", "-keyout", key, "-out", self.certificate]
        subprocess.run(line, check=True, capture_output=True)
        app = flask.Flask(__name__)
        app.get("/<path:name>")(self.send)
        context = (str(self.certificate), str(key))
        self.server = make_server(HOST, 0, app, threaded=True, request_handler=_Quiet, ssl_context=context)

    def send(self, name):
        self.asked.append([name, 0])
        answer = self.intercept(name) or flask.send_from_directory(self.folder, name)
        self.asked[-1][1] = getattr(answer, "content_length", 0)
        return answer

    def url(self, name, port=None):
        return f"https://{HOST}:{port or self.server.server_address[1]}/{name}"


@pytest.fixture
def local_only(monkeypatch):
    """No proxy, no settings of the user's, and no search for credentials elsewhere."""
    for name in [name for name in os.environ if name.upper().startswith("AWS_") or name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    nothing = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull)
    for name, value in (KEYS | nothing | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("r3net.io.rasters.remote.FIRST_PAUSE", 0.001)


@pytest.fixture
def web(tmp_path, monkeypatch, local_only):
    served = Web(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(served.certificate))
    with _threaded(served.server):
        yield served


@pytest.fixture
def s3(tmp_path, monkeypatch, local_only):
    """The port of SeaweedFS's S3 store, which checks signatures."""
    (folder := tmp_path / "store").mkdir()
    keys = dict(zip(("accessKey", "secretKey"), KEYS.values(), strict=True))
    identity = {"name": "tester", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    line = [needs("weed"), "server", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}", "-s3", "-s3.config=s3.json"]
    line += ["-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-master.peers=none"]
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{HOST}:{ports['s3.port']}")
    with _started([*line, *(f"-{name}={port}" for name, port in ports.items())], folder, ports["s3.port"]) as port:
        yield port


@contextmanager
def dropping(port, budgets=(0, 9_000, 150_000)):
    """A port that leads to `port`, and cuts each connection once it has answered with so many bytes, in turn."""
    turns, drops = count(), []

    def pass_on(source, target, budget=float("inf")):
        with suppress(OSError):
            while part := source.recv(4096):
                if (budget := budget - len(part)) < 0:
                    drops.append(1)
                    break
                target.sendall(part)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((HOST, port)) as server:
                threading.Thread(target=pass_on, args=(self.request, server), daemon=True).start()
                pass_on(server, self.request, budgets[next(turns) % len(budgets)])

    relay = socketserver.ThreadingTCPServer((HOST, 0), Relay)
    relay.daemon_threads = True
    with _threaded(relay) as own:
        yield own, drops
