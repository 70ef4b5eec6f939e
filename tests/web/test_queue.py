"""The one queue: its bound, its order, and clients that leave."""

import http.client
import json
import threading
import time

import pytest

from imagechat_jax.core import cancellation, guard


class Slow:
    """Works until it is let go, or nobody waits for it."""

    def __init__(self):
        self.begun, self.stopped, self.go = [], [], threading.Event()

    def replies(self, photo, style, history):
        self.begun.append(history[-1])
        try:
            while not self.go.wait(0.005):
                cancellation.check()
        except cancellation.Cancelled:
            self.stopped.append(history[-1])
            raise
        return ["Done at last."]


class Endless(Slow):
    """Streams, and knows nothing of cancellation."""

    def stream(self, photo, style, history):
        self.begun.append(history[-1])
        try:
            while not self.go.wait(0.02):
                yield "and so on. "
        finally:
            self.stopped.append(history[-1])


@pytest.fixture
def start(serve, as_served):
    def start(model):
        models.append(model)
        return serve(as_served(model))

    models = []
    yield start
    for model in models:
        model.go.set()


def connect(site):
    return http.client.HTTPConnection(site.url.removeprefix("http://"), timeout=60)


def ask(site, text, **fields):
    body = json.dumps({"messages": [{"role": "user", "content": text}], **fields})
    connection = connect(site)
    connection.request("POST", "/v1/chat/completions", body, {"content-type": "application/json"})
    return connection


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def holds(site, count):
    until(lambda: site.get("/health").json()["requests"] == count)


@pytest.mark.parametrize("path", ["/api/chat", "/v1/chat/completions"])
def test_a_full_queue_refuses_before_the_body_is_sent(start, path):
    site = start(model := Slow())
    site.service.queue.places = 2
    waiting = [ask(site, "One."), ask(site, "Two.")]
    holds(site, 2)
    late = connect(site)
    late.request("POST", path, headers={"content-length": "30000000"})
    refused = late.getresponse()
    assert (refused.status, refused.headers["retry-after"]) == (429, "5")
    error = json.load(refused)["error"]
    assert "busy" in (error if path == "/api/chat" else error["message"])
    late.close()
    assert len(model.begun) <= 1
    model.go.set()
    for connection in waiting:
        assert b"Done at last." in connection.getresponse().read()
        connection.close()
    holds(site, 0)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_stops_its_work_whether_it_runs_or_waits(start, stream):
    site = start(model := Slow())
    running = ask(site, "Running.", stream=stream)
    until(lambda: model.begun)
    waiting = ask(site, "Waiting.", stream=stream)
    holds(site, 2)
    staying = ask(site, "Staying.", stream=stream)
    holds(site, 3)
    waiting.close()
    holds(site, 2)
    running.close()
    until(lambda: len(model.begun) == 2)
    model.go.set()
    assert b"Done at last." in staying.getresponse().read()
    staying.close()
    assert (model.begun, model.stopped) == (["Running.", "Staying."], ["Running."])


def test_a_stream_arrives_as_it_is_made_and_ends_when_its_reader_leaves(start):
    site = start(model := Endless())
    response = (connection := ask(site, "Go on.", stream=True)).getresponse()
    assert b'"content": "and' in response.readline() and not model.stopped
    response.close()
    connection.close()
    until(lambda: model.stopped)
    holds(site, 0)


def test_a_body_that_stops_arriving_gives_up_its_place(start, monkeypatch):
    monkeypatch.setattr(guard, "_STALLED_SECONDS", 0.05)
    connection = connect(site := start(Slow()))
    connection.request("POST", "/api/chat", headers={"content-length": "100"})
    assert connection.getresponse().status == 408
    connection.close()
    holds(site, 0)
