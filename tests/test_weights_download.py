"""SigLIP's file is fetched in parts, here from a server of our own."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from safetensors.numpy import save

from r3net import R3NetError
from r3net.predictors.general import weights

TENSORS = {"text_model.a": np.ones(5000, np.float32), "vision_model.b": np.arange(6, dtype=np.float32)}
WHOLE = save(TENSORS)
HEADER = b'{"vision_model.b": {"dtype": "F32", "shape": [6], "data_offsets": [0, 24]}}'.ljust(120)
PART = weights.SiglipPart(
    "vision_model",
    hashlib.sha256((120).to_bytes(8, "little") + HEADER + TENSORS["vision_model.b"].tobytes()).hexdigest(),
)


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        start, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        body = self.server.content[start : last + 1] if self.server.has_ranges else self.server.content
        fault = self.server.faults.pop(0) if self.server.faults else None
        if isinstance(fault, int):
            self.send_error(fault)
            return
        self.send_response(206 if self.server.has_ranges else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.server.sent += self.wfile.write(body[:10] if fault else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.content, server.has_ranges, server.sent, server.faults = WHOLE, True, 0, []
        monkeypatch.setattr("r3net.runtime.downloads.FIRST_PAUSE", 0.001)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *_, **__: f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(weights, "SIGLIP_HEADER", 8 + int.from_bytes(WHOLE[:8], "little"))
        monkeypatch.setenv("R3NET_CACHE", str(tmp_path))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield server
        server.shutdown()


def test_only_the_part_is_downloaded_and_only_once(hub):
    file = weights.siglip_file(PART)
    assert weights.read_tensors(file, "vision_model.", "np")["b"].tolist() == [0, 1, 2, 3, 4, 5]
    assert (sent := hub.sent) < 1000
    assert (weights.siglip_file(PART), hub.sent) == (file, sent)
    file.write_bytes(file.read_bytes()[:-4])
    with pytest.raises(R3NetError, match="is damaged"):
        weights.read_tensors(file, "", "np")


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("content", WHOLE[:-1] + b"x", "checksum"),
        ("has_ranges", False, "gets it whole"),
        ("faults", [403], "answers 403"),
        ("faults", [503] * 9, "answers 503"),
    ],
    ids=["wrong bytes", "no ranges", "denied", "busy"],
)
def test_a_bad_download_is_not_kept(hub, tmp_path, name, value, cause):
    setattr(hub, name, value)
    with pytest.raises(R3NetError, match=cause):
        weights.siglip_file(PART)
    assert {file.suffix for file in (tmp_path / "weights").iterdir()} <= {".lock"}


def test_it_goes_on_from_a_cut_and_past_a_busy_server(hub):
    hub.faults = [503, None, "cut", 503]
    assert weights.read_tensors(weights.siglip_file(PART), "vision_model.", "np")["b"].tolist() == [0, 1, 2, 3, 4, 5]
    assert hub.sent == weights.SIGLIP_HEADER - 8 + 24  # no byte came twice
