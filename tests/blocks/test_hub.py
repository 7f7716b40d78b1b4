"""The real client against a small hub on loopback."""

import hashlib
import http.server
import sys
import threading
import time
import types

import pytest
from huggingface_hub import constants, file_download

import fastak as ak
from fastak.blocks.pretrained import _hub
from fastak.blocks.pretrained._base import PretrainedModel
from fastak.blocks.pretrained._named import named
from fastak.blocks.pretrained._text_encoders import TextCheckpoint
from tests.checkpoints import checkpoint
from tests.helpers import reviews

NAME, OLD, NEW = "some/encoder", "a" * 40, "b" * 40
DOWNLOAD = _hub.download  # which quick tests otherwise cannot call


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub, (revision, name) = self.server, self.path.partition("/resolve/")[2].split("/", 1)
        hub.tokens.append(token := self.headers.get("Authorization"))
        commit = hub.main if revision == "main" else revision
        file, headers = hub.folder / commit / name, {"X-Repo-Commit": commit}
        body = file.read_bytes() if file.exists() else b""
        if code := hub.refusal(self.command, token):
            headers = {"RateLimit": '"resolvers";r=0;t=240', "Retry-After": "240"}
        elif not file.exists():
            code, headers["X-Error-Code"] = 404, "EntryNotFound"
        headers |= {"ETag": hashlib.sha1(body).hexdigest(), "Content-Length": len(body)}
        self.send_response(code or 200)
        for header, value in headers.items():
            self.send_header(header, value)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_GET = do_HEAD

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """It has two commits, whose encoders have 2 heads and 4."""
    checkpoint(tmp_path / OLD)
    checkpoint(tmp_path / NEW, num_attention_heads=4)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(folder=tmp_path, main=OLD, tokens=[], refusal=lambda *request: None)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_TOKEN_PATH": str(tmp_path / "token"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": False,
        }.items():
            monkeypatch.setattr(constants, name, value)
        name = "HUGGINGFACE_CO_URL_TEMPLATE"  # of which older releases keep a copy
        monkeypatch.setattr(file_download, name, getattr(constants, name), raising=False)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setattr(_hub, "download", DOWNLOAD)
        yield server
        server.shutdown()


def config():
    return PretrainedModel(NAME, None).file("config.json")


def fetched():
    (model := named(NAME, TextCheckpoint)).fetch()
    return model.commit, model.encoder().heads


@pytest.mark.parametrize("method", ["HEAD", "GET"])
def test_a_rate_limit_is_named_and_not_waited_out(hub, method, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail(f"It sleeps for {seconds} s."))
    hub.refusal = lambda command, token: 429 * (command == method)
    with pytest.raises(ValueError, match="rate limit.*HF_TOKEN"):
        named(NAME, TextCheckpoint)
    hub.refusal = lambda command, token: 503 * (command == method)
    with pytest.raises(ValueError, match="503.*240 s"):
        named(NAME, TextCheckpoint)


@pytest.mark.parametrize("in_colab", [False, True])
def test_the_token_is_sent_and_colab_is_not_asked_for_one(hub, in_colab, monkeypatch, tmp_path):
    if in_colab:
        monkeypatch.setitem(sys.modules, "google.colab", types.ModuleType("colab"))
        asking = "huggingface_hub.utils._auth._get_token_from_google_colab"
        monkeypatch.setattr(asking, lambda: pytest.fail("Colab opens a dialog."))

    def sent():
        hub.tokens.clear()
        config()
        return set(hub.tokens)

    assert sent() == {None}
    (tmp_path / "token").write_text("hf_stored\n")
    assert sent() == {"Bearer hf_stored"}
    monkeypatch.setenv("HF_TOKEN", "hf_given")
    assert sent() == {"Bearer hf_given"}
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    assert sent() == {None}


def test_an_expired_token_does_not_bar_a_public_file(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    hub.refusal = lambda command, token: 401 * bool(token)
    assert config().is_file()


def test_a_name_follows_its_repository_and_without_the_hub_the_cache(hub):
    assert fetched() == (OLD, 2)
    hub.main = NEW
    assert fetched() == (NEW, 4)
    hub.refusal = lambda *request: 429
    assert fetched() == (NEW, 4)
    hub.shutdown()
    hub.server_close()
    assert fetched() == (NEW, 4)


def test_all_files_come_from_the_commit_of_the_first(hub):
    model = named(NAME, TextCheckpoint)
    hub.main = NEW
    assert _hub.commit_of(model.file(_hub.WEIGHTS)) == OLD


def test_a_refresh_that_was_cut_short_leaves_the_earlier_commit_usable(hub):
    fetched()
    hub.main = NEW
    assert _hub.commit_of(config()) == NEW
    hub.refusal = lambda *request: 429
    assert fetched() == (OLD, 2)


def test_a_search_does_not_resume_from_another_commit(hub, tmp_path):
    for commit, folders in ((OLD, 1), (OLD, 1), (NEW, 2)):
        hub.main = commit
        model = ak.TextClassifier(pretrained=NAME, max_trials=1, directory=tmp_path / "search")
        model.set_params(seed=0, verbose=0).fit(*reviews(), validation_split=0.25)
        assert len(list((tmp_path / "search").glob("*/*/"))) == folders
