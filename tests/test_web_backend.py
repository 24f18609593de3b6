"""The server of docs/backend.md, run from that page's text on loopback."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest
from support import ROOT, TESTS
from test_docs import cells

import cuzk_nb as cz


@pytest.fixture
def page(tmp_path, monkeypatch):
    """The page's variables, while its server runs."""
    monkeypatch.chdir(shutil.copytree(TESTS / "fixtures" / "product", tmp_path / "work"))
    server, stopping = cells(ROOT / "docs" / "backend.md")
    exec(server, names := {})
    try:
        yield names
    finally:
        exec(stopping, names)


def request(page, method, body=None):
    with closing(HTTPConnection(*page["server"].server_address, timeout=60)) as connection:
        connection.request(method, "/", body)
        response = connection.getresponse()
        return response.status, json.load(response)


def test_good_and_bad_requests_at_once_each_get_their_own_answer(page, tmp_path):
    (inputs := tmp_path / "input.json").write_text('{"a": 1, "b": 2}')
    bad = {
        '{"a": 3}': "missing",
        '{"a": 3, "b": 1, "z": 1}': "unknown",
        '{"a": 3, "b": "x"}': "input b",
        '{"a": 3,': "not valid JSON",
        "[1, 33, 3, 11]": "expected a JSON object",
        "": "empty",
        str(inputs): "expected a JSON object",
    }
    good = {json.dumps({"a": a, "b": "7"}): str(7 * a) for a in range(2, 16)}
    bodies = [body for pair in zip(good, [*bad, *bad], strict=True) for body in pair]
    with ThreadPoolExecutor(len(bodies)) as pool:
        answers = list(pool.map(lambda body: request(page, "POST", body), bodies))
    vk = cz.load_vk(request(page, "GET")[1])
    for body, (status, reply) in zip(bodies, answers, strict=True):
        if body in good:
            assert status == 200 and reply["publicSignals"][0] == good[body]
            assert cz.verify(vk, cz.load_proof(reply))
        else:
            assert status == 400 and bad[body] in reply["error"]


def test_the_limits_are_answered_and_the_server_goes_on(page):
    def status():
        return request(page, "POST", '{"a": 3, "b": 11}')[0]

    for _ in range(64):
        assert page["places"].acquire(blocking=False)
    assert status() == 503
    page["places"].release()
    assert [status(), status()] == [200, 200]
    page["MOST_BYTES"] = -1
    assert request(page, "POST", "")[0] == 413
