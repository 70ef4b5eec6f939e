import dataclasses
import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

from imagechat_jax.conversation.profile import Profile

pytestmark = pytest.mark.slow

DOC = Path(__file__).parents[2] / "docs" / "http.md"


@pytest.fixture(scope="module")
def site(serve, retriever, generator, narrative_model):
    return serve(retriever, generator, narrative_model, retriever)


def call(site, route, photo, profile=None, **fields):
    files = {"photo": photo.read_bytes(), "profile": profile}
    return site.post(f"/api/{route}", data=fields, files=files).json()


def plain(narrative):
    return json.loads(json.dumps({**dataclasses.asdict(narrative), "text": narrative.text}))


def test_the_documented_curl_examples_work(site, photos, tmp_path, monkeypatch):
    narrator = site.service.narrator
    monkeypatch.setattr(narrator, "narrate", spy := mock.Mock(wraps=narrator.narrate))
    photo = shutil.copy(photos[0], tmp_path / "photo.jpg")
    examples = re.findall(r"```sh\n(curl .*?)```", DOC.read_text("utf-8"), re.DOTALL)
    chatted, narrated = (
        json.loads(
            subprocess.check_output(
                ["sh", "-ec", example.replace("http://127.0.0.1:7860", site.url)],
                cwd=tmp_path,
                env={**os.environ, "no_proxy": "*"},
            )
        )
        for example in examples
    )
    reply = site.service.chatbot(None).reply(
        photo, "Sweet", ["What a lovely day.", "Do you like it?"]
    )
    assert chatted == {"reply": reply.text, "alternatives": list(reply.alternatives)}
    profile = Profile.load(tmp_path / "profile.json")
    assert [choice.answer for choice in profile.choices] == ["a cup"]
    spy.assert_called_once_with(photo.read_bytes(), None, None, profile, style=None)
    assert narrated == plain(narrator.narrate(photo, profile=profile))


def test_results_are_the_command_lines(site, narrative_model, photos, imagechat, tmp_path):
    photo, model, profile = photos[0], f"--model={narrative_model}", tmp_path / "profile.json"
    asked = call(site, "question", photo)
    said = {"question": asked["question"], "answer": asked["choices"][0]}
    flags = [f"--{name}={text}" for name, text in said.items()]
    told = imagechat("narrate", photo, model, *flags, f"--profile={profile}")
    assert told["focus"] and call(site, "narrate", photo, **said) == told
    assert call(site, "remember", photo, **said) == json.loads(profile.read_text())
    answer = imagechat("ask", photo, model, flags[0])
    assert call(site, "ask", photo, question=said["question"]) == answer


def test_eight_at_once_get_their_own_narratives_and_replies(site, photos):
    def visit(n):
        asked = call(site, "question", photos[n])
        said = {"question": asked["question"], "answer": asked["choices"][0]}
        profile = json.dumps(call(site, "remember", photos[n], **said))
        return (
            call(site, "narrate", photos[n], **said)["text"],
            call(site, "narrate", photos[n - 1], profile)["text"],
            call(site, "chat", photos[n], model="generative", style="Witty")["reply"],
            profile,
        )

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(visit, range(8)))
    assert together == [visit(n) for n in range(8)]
    assert all(len(set(column)) > 1 for column in zip(*together, strict=True))


def test_models_go_by_kind_and_the_named_one_answers(site, photos):
    found = site.get("/api/models").json()
    assert list(found["chat"]) == ["retrieval", "generative", "retrieval-2"] and found["narrative"]
    chosen, written = (call(site, "chat", photos[0], model=m) for m in ("retrieval", "generative"))
    assert chosen != written
    assert written["reply"] == site.service.chatbots["generative"].reply(photos[0]).text


@pytest.mark.parametrize(
    ("route", "fields", "message"),
    [
        ("narrate", {"answer": "red"}, "go together"),
        ("narrate", {"profile": b"[1, 2"}, "The profile is not valid JSON"),
        ("narrate", {"profile": b"{}"}, "not an imagechat profile"),
        ("ask", {}, "'question' is text"),
        ("remember", {"question": "What is it?", "answer": "red " * 9999}, "Shorten it"),
    ],
)
def test_mistakes_are_explained(site, photos, route, fields, message):
    assert message in call(site, route, photos[0], **fields)["error"]
