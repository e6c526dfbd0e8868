import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.pairs import SPLITS
from r3net.tasks.ingest.obtain import obtain
from r3net.tasks.ingest.sources import SOURCES, Archive
from r3net.tasks.score.jars import install_spice
from tests.support import Project, paint, read


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path not in self.server.files:
            self.send_error(404)
            return
        content, start = self.server.files[self.path], int(self.headers.get("Range", "bytes=0-")[6:].split("-")[0])
        if self.server.busy:
            self.server.busy -= 1
            self.send_error(503)
            return
        start *= self.server.has_ranges
        self.server.starts.append(start)
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        self.wfile.write(content[start : self.server.cuts.pop() if self.server.cuts else self.server.cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """Stands in for the datasets' publishers."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Files)
    server.files, server.starts, server.cut, server.url = {}, [], None, f"http://127.0.0.1:{server.server_port}"
    server.busy, server.has_ranges, server.cuts = 0, True, []
    monkeypatch.setattr("r3net.runtime.downloads.FIRST_PAUSE", 0.001)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    annotations = tuple((f"annotations/{split}.json", f"{server.url}/{split}.json") for split in SPLITS)
    for name, loose in (("spot_the_diff", annotations), ("clevr_change", ())):
        source = Archive(SOURCES[name].home, f"{server.url}/archive", loose)
        monkeypatch.setitem(SOURCES, name, source)
    yield server
    server.shutdown()
    server.server_close()


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def files_of(folder):
    return {f"data/{path.relative_to(folder)}": path.read_bytes() for path in folder.rglob("*.*")}


def test_a_run_with_no_data_folder_downloads_it(server, tmp_path):
    for number, split in enumerate(SPLITS):
        server.files[f"/{split}.json"] = json.dumps([{"img_id": str(number), "sentences": ["a car left"]}]).encode()
        for name in (f"{number}.png", f"{number}_2.png"):
            paint(tmp_path / "source" / name, number)
    server.files["/archive"] = zipped(files_of(tmp_path / "source"))
    project = Project(tmp_path, dataset="spot_the_diff")
    project.run()
    assert read(project.out() / "captions.json")[0]["image_id"] == "2"
    assert project.run() == set()
    assert len(server.starts) == 4


def test_a_cut_download_says_so_and_resumes(server, demo, tmp_path):
    server.files["/archive"] = zipped(files_of(demo.data) | {"padding": np.random.default_rng(0).bytes(2_000_000)})
    server.cut, folder = 1_500_000, tmp_path / "clevr"
    with pytest.raises(R3NetError, match="Repeat the command to resume"):
        obtain("clevr_change", folder, None, 0)
    assert not folder.exists()
    server.cut = None
    obtain("clevr_change", folder, None, 0)
    assert server.starts[-1] > 0
    assert files_of(folder / "data") == files_of(demo.data)


def test_a_cut_on_a_mirror_without_ranges_and_a_busy_one_are_tried_again(server, demo, tmp_path, capsys):
    content = zipped(files_of(demo.data) | {"padding": np.random.default_rng(0).bytes(2_000_000)})
    server.files["/mirror?token=hunter2"], url = content, f"{server.url}/mirror?token=hunter2"
    server.has_ranges, server.cuts, server.busy = False, [1_500_000], 2
    obtain("clevr_change", tmp_path / "clevr", url, 0)
    assert files_of(tmp_path / "clevr/data") == files_of(demo.data)
    server.busy = 99
    with pytest.raises(R3NetError, match="the server answers 503") as caught:
        obtain("clevr_change", tmp_path / "other", url, 0)
    assert "hunter2" not in f"{capsys.readouterr()} {caught.value}"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"<!DOCTYPE html><p>Quota exceeded", "a web page"),
        (zipped({"a": "b" * 99})[:60], "not a whole"),
        (zipped({"other.txt": ""}), "has no splits.json"),
        (None, "404"),
    ],
    ids=["page", "short", "other", "gone"],
)
def test_a_bad_download_gives_the_links_and_the_layout(server, tmp_path, content, words):
    server.files = {"/archive": content} if content else {}
    with pytest.raises(R3NetError, match=f"(?s){words}.*--data-url.*RobustChangeCaptioning.*sc_images/"):
        obtain("clevr_change", tmp_path / "clevr", None, 0)
    assert not (tmp_path / "clevr").exists()


def test_a_server_that_is_not_there(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(R3NetError, match="(?s)download of .* failed.*resized_images/"):
        obtain("spot_the_diff", tmp_path / "spot", None, 0)


def test_a_local_tar_and_a_mirror(server, demo, tmp_path):
    with tarfile.open(tmp_path / "clevr.tar.gz", "w:gz") as archive:
        archive.add(demo.data, "data")
    server.files["/mirror"] = (tmp_path / "clevr.tar.gz").read_bytes()
    for name, url in {"local": str(tmp_path / "clevr.tar.gz"), "mirrored": f"{server.url}/mirror"}.items():
        obtain("clevr_change", tmp_path / name, url, 0)
        assert files_of(tmp_path / name / "data") == files_of(demo.data)


def test_no_member_lands_outside_the_folder(tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped({"../../escaped": "", f"{tmp_path}/escaped": ""}))
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../../escaped"))
    with tarfile.open(tmp_path / "link.tar", "w") as archive:
        link = tarfile.TarInfo("out")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("out/escaped"))
    for name in ("a.zip", "a.tar", "link.tar"):
        with pytest.raises(R3NetError):
            obtain("clevr_change", tmp_path / "clevr", str(tmp_path / name), 0)
        assert not (tmp_path / "escaped").exists()


def test_a_jar_with_another_checksum_is_not_installed(server, tmp_path, monkeypatch):
    monkeypatch.setenv("R3NET_CACHE", str(tmp_path))
    server.files["/edu/stanford/nlp/stanford-corenlp/3.6.0/stanford-corenlp-3.6.0.jar"] = b"something else"
    with pytest.raises(R3NetError, match="SHA256"):
        install_spice(server.url)
    assert not list(tmp_path.rglob("*.jar"))


def test_a_mistyped_folder_leaves_nothing_behind(tmp_path):
    with pytest.raises(R3NetError, match="does not exist"):
        obtain("custom", tmp_path / "no/such", None, 0)
    assert not list(tmp_path.iterdir())
