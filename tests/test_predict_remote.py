"""`Predict` on cloud-optimised GeoTIFFs at URLs."""

import os

import boto3
import flask
import pytest
import rasterio.shutil

from tests.maps import THINGS, ground, survey, write_sheet  # noqa: F401
from tests.servers import HOST, dropping, local_only, s3, web  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.slow


@pytest.fixture
def cogs(survey):
    for name in ("before", "after"):
        rasterio.shutil.copy(survey.flags[name], survey.folder / f"{name}.cog.tif", driver="COG", blocksize=128)
    return survey


def at(web, port=None):
    return {name: web.url(f"{name}.cog.tif?signature=hunter2", port) for name in ("before", "after")}


def test_https_gives_the_files_result_though_connections_drop(cogs, web):
    cogs.run()
    local = cogs.results()
    with dropping(web.server.server_address[1]) as (port, drops):
        assert cogs.run(**at(web, port)) == 12
        assert (cogs.results(), len(drops) > 10) == (local, True)
        web.asked.clear()
        assert cogs.run(**at(web, port)) == 0
    assert sum(size for _, size in web.asked) < 250_000  # the headers, some of them twice
    assert {name for name, _ in web.asked} == {"before.cog.tif", "after.cog.tif"}
    assert not [path for path in cogs.flags["workdir"].rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_only_limits_what_is_read_and_a_new_version_is_seen(cogs, web):
    for name, values in zip(("before", "after"), ground(1536, 1536), strict=False):
        write_sheet(cogs.folder / f"{name}.cog.tif", values, driver="COG", blocksize=128, compress="deflate")
    assert cogs.run(**at(web), only="80,10,112,50") == 1
    assert cogs.boxes == [THINGS[0]]
    assert sum(size for _, size in web.asked) < 0.1 * 2 * (cogs.folder / "after.cog.tif").stat().st_size
    write_sheet(cogs.folder / "after.cog.tif", ground(1536, 1536, things=[])[1], driver="COG", blocksize=128)
    assert (cogs.run(**at(web), only="80,10,112,50"), cogs.boxes) == (1, [])


@pytest.mark.parametrize(("failure", "words"), [("busy", "after 8 tries"), ("replaced", "changed during this run")])
def test_a_read_that_fails_is_never_taken_for_empty_ground(cogs, web, failure, words):
    def fail_late(name):
        if len(list(cogs.folder.glob("runs/cache/predict/*/manifest.json"))) >= 2:
            if failure == "busy":
                return flask.Response(status=503)
            return flask.send_from_directory(cogs.folder, name, etag="another")
        return None

    web.intercept = fail_late
    said = cogs.error(**at(web))
    assert words in said
    assert "hunter2" not in said
    web.intercept = lambda name: None
    assert 0 < cogs.run(**at(web)) <= 10
    assert (cogs.boxes, cogs.summary["compared"]) == (sorted(THINGS), 1)


def test_only_the_url_that_was_given_is_opened(cogs, web):
    elsewhere = web.url("elsewhere.tif")
    web.intercept = lambda name: flask.redirect(elsewhere) if name == "moved.tif" else None
    assert elsewhere in cogs.error(after=web.url("moved.tif"))
    source = f"<SimpleSource><SourceFilename>/vsicurl/{elsewhere}</SourceFilename></SimpleSource>"
    virtual = f'<VRTDataset rasterXSize="9" rasterYSize="9"><VRTRasterBand>{source}</VRTRasterBand></VRTDataset>'
    (cogs.folder / "virtual.tif").write_text(virtual)
    assert "not a TIFF" in cogs.error(after=web.url("virtual.tif"))
    assert "not a TIFF" in cogs.error(after=cogs.folder / "virtual.tif")
    with rasterio.open(write_sheet(cogs.folder / "leading.tif", cogs.after), "r+") as file:
        file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=f"/vsicurl/{elsewhere}")
    for name in (web.url("leading.tif"), cogs.folder / "leading.tif"):
        assert "OVERVIEW_FILE" in cogs.error(after=name)
    (cogs.folder / "pairs.csv").write_text(f"before,after\nbefore.tif,{elsewhere}\nbefore.tif,/vsicurl/{elsewhere}\n")
    assert "2 of 2 pairs" in cogs.error(before=None, after=None, pairs=cogs.folder / "pairs.csv")
    assert {name for name, _ in web.asked} == {"moved.tif", "virtual.tif", "leading.tif"}


def test_what_a_server_refuses_is_named(cogs, web, monkeypatch):
    assert "no such file" in cogs.error(after=web.url("absent.tif"))
    web.intercept = lambda name: flask.Response(b"all of it")
    assert "does not send parts" in cogs.error(**at(web))
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "certificate" in cogs.error(**at(web))


def test_s3_gives_the_files_result_though_connections_drop(cogs, s3, monkeypatch):
    cogs.run()
    local, client = cogs.results(), boto3.session.Session().client("s3", endpoint_url=f"http://{HOST}:{s3}")
    client.create_bucket(Bucket="survey")
    urls = {name: f"s3://survey/a folder/{name}.tif" for name in ("before", "after")}
    for name in urls:
        client.put_object(
            Bucket="survey", Key=f"a folder/{name}.tif", Body=(cogs.folder / f"{name}.cog.tif").read_bytes()
        )
    with dropping(s3) as (port, drops):
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{HOST}:{port}")
        assert cogs.run(**urls) == 12
        assert (cogs.results(), len(drops) > 10) == (local, True)
        monkeypatch.setenv("AWS_S3_ENDPOINT", f"{HOST}:{s3}")  # as GDAL's users set it
        monkeypatch.setenv("AWS_HTTPS", "NO")
        assert cogs.run(**urls) == 0
    assert "no such file" in cogs.error(after="s3://survey/absent.tif")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert "denied" in cogs.error(**urls)


def test_a_store_is_told_who_pays_and_an_expired_token_is_named(cogs, web, monkeypatch):
    payers = []

    def refuse(name):
        payers.append(flask.request.headers.get("x-amz-request-payer"))
        return flask.Response("<Error><Code>ExpiredToken</Code></Error>", 400)

    web.intercept = refuse
    variables = {"ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b", "REQUEST_PAYER": "requester"}
    variables |= {"ENDPOINT_URL": web.url(""), "CA_BUNDLE": os.environ["SSL_CERT_FILE"]}
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    assert "token has expired" in cogs.error(after="s3://survey/after.tif")
    assert set(payers) == {"requester"}


def test_the_advice_for_a_signed_redirect_keeps_the_signature_out_but_asks_for_it(cogs, web):
    web.intercept = lambda name: flask.redirect(web.url("elsewhere.tif") + "?Signature=hunter2")
    said = cogs.error(after=web.url("moved.tif"))
    assert ("with its signature" in said, "hunter2" in said) == (True, False)
