"""An endpoint as a model, against a stand-in server."""

import base64
import http.server
import io
import json
import threading

import pytest
from PIL import Image

from imagechat_jax import Chatbot, UserError, api
from imagechat_jax.conversation import endpoint, wording
from imagechat_jax.scoring import results

KEY = "sk-secret-123"


def said(text):
    return 200, {"choices": [{"message": {"content": text, "refusal": None}}]}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({**body, "key": self.headers["Authorization"]})
        self.send(*(self.server.script.pop(0) if self.server.script else said("Yes.")))

    def send(self, status, body):
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv(endpoint.KEY_VARIABLE, f"{KEY}\n")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.models, server.script, server.requests = ["only"], [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_request_holds_the_style_the_history_and_the_very_pixels(server):
    photo = Image.effect_noise((30, 20), 50).convert("RGB")
    server.script = [(429, {}), said(" Hello. ")]
    reply = Chatbot(endpoint.open_model(server.url)).reply(photo, "Witty", ["Hi!", "Why?"])
    request = server.requests[-1]
    system, first, *later = request["messages"]
    assert (reply.text, request["model"], request["key"]) == ("Hello.", "only", f"Bearer {KEY}")
    assert system["role"] == "system" and wording.style_of(system["content"]) == "Witty"
    assert [message["role"] for message in (first, *later)] == ["user", "assistant", "user"]
    shown, opening = first["content"]
    assert wording.history_of([opening["text"], *(m["content"] for m in later)]) == ["Hi!", "Why?"]
    content = base64.b64decode(shown["image_url"]["url"].removeprefix("data:image/png;base64,"))
    assert Image.open(io.BytesIO(content)).tobytes() == photo.tobytes()


def test_a_run_resumes_and_a_finished_one_is_not_reused(server, coco, imagechat, tmp_path, cache):
    command = ["evaluate", f"--model={server.url}#big", f"--source={coco}", f"--output={tmp_path}"]
    refusal = 400, {"error": {"message": f"Not for {KEY}.", "code": "content_filter"}}
    server.script = [refusal, said("Yes."), (401, {"error": {"message": f"Bad key {KEY}"}})]
    message = imagechat(*command, status=2)
    assert "401 (Bad key KEY)" in message and endpoint.KEY_VARIABLE in message
    kept = [path.read_text() for path in (cache / "outputs").rglob("*.json")]
    scores = imagechat(*command)
    assert (scores["accuracy"], scores["refused"], len(server.requests)) == (50, 1, 12 + 1)
    assert results.read(tmp_path).records[0].refusal == "Not for KEY."
    assert not any(KEY in text for text in (*kept, *(p.read_text() for p in tmp_path.iterdir())))
    assert imagechat(*command)["refused"] == 0


def test_an_endpoint_gets_the_rows_and_parts_that_it_can_do(server, coco):
    table = api.evaluate(server.url, coco, parts=["conversation"], limit=1)
    assert list(table["rows"]) == ["ask", "pope", "openers", "facts", "narratives"]
    assert api.evaluate(server.url, "synthetic", parts=["replies"], limit=3)["words"] == 1
    assert api.evaluate(server.url, "synthetic", parts=["narration"], limit=2)["examples"] == 2


def test_a_study_takes_an_endpoint(server, imagechat, tmp_path):
    server.script = [said("From afar.")]
    flags = ["--kind=fit", "--source=synthetic", "--photos=1", f"--model=far={server.url}#big"]
    imagechat("study", "create", tmp_path / "a.study", *flags)
    content = (tmp_path / "a.study").read_bytes()
    assert b"From afar." in content and KEY.encode() not in content


@pytest.mark.parametrize(
    ("ending", "script", "message"),
    [
        ("", [], "Say which model .*/v1#small"),
        ("#big", [(307, {})], "answered 307"),
        ("#big", [(200, {"choices": []})], "sent no chat completion"),
        (f"?key={KEY}", [], r"^An endpoint's URL may hold no password or query\. [\w $]+\.$"),
    ],
)
def test_faults_are_named(server, ending, script, message):
    server.models, server.script = ["small", "big"], list(script)
    with pytest.raises(UserError, match=message):
        Chatbot(endpoint.open_model(server.url + ending)).reply(None)
    assert len(server.requests) == len(script)
