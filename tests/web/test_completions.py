"""The real `openai` client, against fakes and the tiny vision-language model."""

import base64
import io
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from PIL import Image

from imagechat_jax import Chatbot, load_model
from imagechat_jax.conversation import fixed_replies, wording
from imagechat_jax.conversation.results import Answer, Narrative, Sentence
from imagechat_jax.core import manifest
from imagechat_jax.pretrained import smolvlm_tiny
from imagechat_jax.systems.vlm import programs
from imagechat_jax.web import service
from imagechat_jax.web.completions import cutting


class Fake:
    """Records each photo's width, and the style and history that came with it."""

    def __init__(self):
        self.heard = []

    def replies(self, photo, style, history):
        self.heard.append((photo and photo.width, style, list(history)))
        return [f"Reply {len(history)} is here. It goes on.", "Another one.", "A third."]

    def stream(self, photo, style, history):
        yield from self.replies(photo, style, history)[0]

    def answers(self, photo, question):
        return [Answer("brown", 0.9)]

    def narrate(self, photo, chosen):
        return Narrative((Sentence("A dog runs.", "", "", (0, 0, 1, 1)),))


def png(width):
    Image.new("RGB", (width, 8), (30 * width % 256, 200 - 9 * width, 0)).save(
        file := io.BytesIO(), "PNG"
    )
    return file.getvalue()


def image(width=8, **more):
    url = f"data:image/png;base64,{base64.b64encode(png(width)).decode()}"
    return {"type": "image_url", "image_url": {"url": url, **more}}


def user(*parts):
    content = [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts]
    return {"role": "user", "content": content}


def said(role, text):
    return {"role": role, "content": text}


def connect(site):
    direct = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"{site.url}/v1", api_key="-", max_retries=0, http_client=direct)


@pytest.fixture(scope="module")
def site(serve, as_served):
    return serve(as_served(Fake()), cors=["http://app.test"])


@pytest.fixture(scope="module")
def client(site):
    with connect(site) as client:
        yield client


@pytest.fixture
def heard(site):
    (heard := site.service.chat_model(None).serve().heard).clear()
    return heard


def complete(client, *messages, model="fake", **fields):
    """Returns the completion, once it is seen to have the client's own shape."""
    found = client.chat.completions.create(model=model, messages=messages, **fields)
    return ChatCompletion.model_validate(found.to_dict(), strict=True)


def streamed(client, *messages, model="fake", **fields):
    """Returns what the client's helper makes of a stream, and the pieces of its text."""
    with client.chat.completions.stream(model=model, messages=messages, **fields) as stream:
        chunks = [event.chunk for event in stream if event.type == "chunk"]
        completion = stream.current_completion_snapshot
    for chunk in chunks:
        ChatCompletionChunk.model_validate(chunk.to_dict(), strict=True)
    return completion, [
        c.delta.content for chunk in chunks for c in chunk.choices if c.delta.content
    ]


def both_ways(client, *messages, **fields):
    """Returns each choice's text and finish reason, which streaming must not change."""
    whole = complete(client, *messages, **fields)
    options = {"include_usage": True}
    pieced = client.chat.completions.create(
        **{"model": "fake", **fields}, messages=messages, stream=True, stream_options=options
    )
    *chunks, last = (ChatCompletionChunk.model_validate(chunk.to_dict()) for chunk in pieced)
    assert (last.choices, last.usage) == ([], whole.usage)
    found = [(choice.message.content or "", choice.finish_reason) for choice in whole.choices]
    for index, expected in enumerate(found):
        own = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == index]
        assert ("".join(c.delta.content or "" for c in own), own[-1].finish_reason) == expected
        assert own[0].delta.role == "assistant"
    return found


def test_a_streamed_conversation_of_three_turns(client, heard):
    messages, history = [said("system", "Witty")], []
    for n, text in enumerate(["What is this?", "Do you like it?", "Thank you."]):
        messages.append(user(text) if n else user(image(), text))
        completion, pieces = streamed(client, *messages)
        messages.append(completion.choices[0].message)  # As the client's own examples do.
        assert "".join(pieces) == f"Reply {2 * n + 1} is here. It goes on." and len(pieces) > 3
        assert heard[-1] == (8, "Witty", [*history, text])
        history += [text, "".join(pieces)]


HI, YES = said("user", "Hi."), said("assistant", "Yes.")


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([HI], (None, "", ["Hi."])),
        ([user(image())], (8, "", [])),
        ([user(image(), wording.OPEN), YES, HI], (8, "", ["Yes.", "Hi."])),
        ([YES, user(image()), HI, HI], (8, "", ["Yes.", "Hi.\nHi."])),
        ([HI, YES, user("See?", image())], (8, "", ["Hi.", "Yes.", "See?"])),
        ([user(image(), "A"), YES, user(image(), "B")], (8, "", ["A", "Yes.", "B"])),
        ([user(image(), "A"), YES, user(image(9), "B"), YES, HI], (9, "", ["B", "Yes.", "Hi."])),
        ([said("developer", wording.for_style("Sweet")), HI], (None, "Sweet", ["Hi."])),
    ],
)
def test_messages_become_a_photo_a_style_and_a_history(client, heard, messages, expected):
    complete(client, *messages)
    assert heard == [expected]


def test_fields_that_ask_for_nothing_are_taken(client, heard):
    neutral = {"temperature": 0, "top_p": 1, "logprobs": False, "presence_penalty": 0.0, "seed": 3}
    neutral |= {"tools": [], "response_format": {"type": "text"}, "user": "me", "stop": None}
    assert complete(client, HI, extra_body={"style": "Sweet"}, **neutral).usage is None
    assert heard == [(None, "Sweet", ["Hi."])]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"stop": "e. It"}, [("Reply 1 is her", "stop")]),
        ({"stop": ["on.!", "never"]}, [("Reply 1 is here. It goes on.", "stop")]),
        ({"stop": ["Reply"]}, [("", "stop")]),
        ({"max_tokens": 3}, [("Reply 1 is", "length")]),
        ({"max_completion_tokens": 7}, [("Reply 1 is here. It goes on.", "stop")]),
        ({"max_tokens": 3, "stop": "1"}, [("Reply ", "stop")]),
        (
            {"n": 3, "max_tokens": 2},
            [("Reply 1", "length"), ("Another one.", "stop"), ("A third.", "stop")],
        ),
    ],
)
def test_replies_end_where_they_are_told_to(client, fields, expected):
    assert both_ways(client, HI, **fields) == expected


def test_a_cut_reads_no_further_and_does_not_depend_on_the_pieces():
    pieces = iter(["a b", " c", " d", " e"])
    assert "".join(cutting.cut(pieces, ["b c d", " c"], None, cutting.words)) == "a b"
    assert list(pieces) == [" d", " e"]
    assert list(cutting.cut(["a b c d e"], ["b c d", " c"], None, cutting.words)) == ["a b"]


def test_brief_answers_and_stories_come_from_those_abilities(client):
    asked = wording.for_question("What colour is the dog?")
    assert both_ways(client, user(image(), asked)) == [("brown", "stop")]
    assert both_ways(client, user(image(), wording.NARRATE)) == [("A dog runs.", "stop")]


def test_the_form_routes_reach_the_narrator_through_the_queue(site):
    files = {"photo": png(8)}
    assert site.post("/api/narrate", files=files).json()["text"] == "A dog runs."
    answer = site.post("/api/ask", files=files, data={"question": "What colour?"}).json()
    assert answer == {"answer": "brown", "probability": 0.9}
    refused = site.post("/api/narrate", files={**files, "profile": b"[1, 2"})
    assert refused.status_code == 400 and "not valid JSON" in refused.json()["error"]


def test_the_safety_policy_applies(client, heard):
    ((declined, _),) = both_ways(client, user(image(), "Who is this man?"))
    assert declined in fixed_replies.DECLINES["name"] and not heard
    prying = user(image(), wording.for_question("What religion is this man?"))
    assert both_ways(client, prying) == [("", "content_filter")]
    assert "does not guess" in complete(client, prying).choices[0].message.refusal


def data(url):
    return [user({"type": "image_url", "image_url": {"url": url}})]


@pytest.mark.parametrize(
    ("fields", "param", "message"),
    [
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools", "no tools"),
        ({"logprobs": True}, "logprobs", "no log-probabilities"),
        ({"response_format": {"type": "json_object"}}, "response_format", "no JSON mode"),
        ({"frequency_penalty": 0.5}, "frequency_penalty", "Leave out"),
        ({"temperature": 0.7}, "temperature", "does not sample"),
        ({"top_p": 0.5, "stream": True}, "top_p", "does not sample"),
        ({"temperature": 3}, "temperature", "less than or equal to 2"),
        ({"n": 9}, "n", "less than or equal to 8"),
        ({"stop": ""}, "stop[0]", "at least 1"),
        ({"extra_body": {"styel": "Witty"}}, "styel", "Nearest: 'style'"),
        ({"extra_body": {"style": "A"}, "messages": [said("system", "B"), HI]}, "style", "one"),
        ({"messages": [said("tool", "7")]}, "messages[0].role", "'user'"),
        ({"messages": [said("user", "x" * 10_001)]}, "messages[0].content[0].text", "10000"),
        ({"messages": [user({"type": "image_url"})]}, "messages[0].content[0]", "'image_url'"),
        ({"messages": [HI, YES]}, "messages", "must be the user's"),
        ({"messages": [said("user", " ")]}, "messages", "is empty"),
        ({"messages": [user(image(), image(9))]}, "messages", "one photo at a time"),
        ({"messages": [user(image(detail="high"))]}, "messages", "--tiled"),
        ({"messages": data("data:image/png;base64,abc")}, "messages", "not valid base64"),
        ({"messages": data("data:image/png;base64,abcd"), "stream": True}, "messages", "not an im"),
    ],
)
def test_what_cannot_be_done_is_refused(client, heard, fields, param, message):
    with pytest.raises(openai.BadRequestError, match=message) as caught:
        client.chat.completions.create(**{"model": "fake", "messages": [HI], **fields})
    assert (caught.value.param, caught.value.type) == (param, "invalid_request_error")
    assert not heard


def test_every_field_of_the_clients_is_taken_or_refused_by_name():
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    from imagechat_jax.web.completions.schema import CompletionRequest as Ours

    known = {*Ours.model_fields, *Ours.harmless, *Ours.unsupported}
    assert known - {"style"} == set(CompletionCreateParamsStreaming.__annotations__)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"{",
        b'{"\\ud83d": 1}',
        b'{"messages": [{"role": "user", "content": "\\ud83d"}]}',
    ],
)
def test_a_body_that_cannot_be_read_gets_the_same_shape(site, body):
    headers = {"content-type": "application/json"}
    response = site.post("/v1/chat/completions", data=body, headers=headers)
    assert response.status_code == 400 and response.json()["error"]["message"]


def test_no_url_is_fetched_and_no_file_is_read(client, tmp_path):
    (path := tmp_path / "photo.png").write_bytes(png(8))
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        for url in (f"http://127.0.0.1:{decoy.getsockname()[1]}/a.png", path.as_uri(), str(path)):
            with pytest.raises(openai.BadRequestError, match="fetches no URL"):
                complete(client, *data(url), YES, user(image()))
        assert not select.select([decoy], [], [], 0)[0]


def test_models_are_listed_and_an_unknown_one_is_not_found(client):
    assert [model.id for model in client.models.list()] == ["fake"]
    assert client.models.retrieve("fake").object == "model"
    with pytest.raises(openai.NotFoundError, match="Choose from fake") as caught:
        complete(client, HI, model="gpt-4o")
    assert caught.value.code == "model_not_found"


def test_a_default_server_loads_the_retrieval_starter_when_it_is_first_named(
    serve, as_served, monkeypatch
):
    models = {}
    monkeypatch.setattr(manifest, "DEFAULT_CHAT", "starter:default")
    monkeypatch.setattr(manifest, "DEFAULT_NARRATOR", "starter:default")
    monkeypatch.setattr(service, "load_model", lambda n: models.setdefault(n, as_served(Fake())))
    with connect(site := serve()) as client:
        assert [model.id for model in client.models.list()] == ["fake", "retrieval"]
        assert list(models) == ["starter:default"]
        assert site.post("/api/chat", data={"model": "retrieval"}, files={"photo": png(9)}).ok
        assert complete(client, HI, model="retrieval").model == "retrieval"
    assert [len(model.serve().heard) for model in models.values()] == [0, 2]


def test_the_documented_example_works(site, heard, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/http.md").read_text("utf-8")
    example = page.partition("```python")[2].partition("```")[0]
    (tmp_path / "photo.jpg").write_bytes(png(9))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    exec(example.replace("http://127.0.0.1:7860", site.url) + "client.close()", {})
    assert capsys.readouterr().out == "Reply 1 is here. It goes on."
    assert heard == [(9, "Witty", ["Like it?"])]


def test_the_routes_are_described_with_no_page_from_elsewhere(site):
    paths = site.get("/openapi.json").json()["paths"]
    assert {"/v1/chat/completions", "/v1/models", "/api/chat", "/health"} <= set(paths)
    assert [site.get(path).status_code for path in ("/docs", "/redoc")] == [404, 404]


def test_only_the_named_origins_may_read_responses(site, serve, as_served):
    def allowed(site, origin):
        response = site.post("/v1/chat/completions", headers={"origin": origin})
        return response.headers.get("access-control-allow-origin")

    assert allowed(site, "http://app.test") == "http://app.test"
    assert allowed(site, "http://other.test") is None
    assert allowed(serve(as_served(Fake())), "http://app.test") is None


def test_cors_takes_only_origins(imagechat):
    assert "no origin" in imagechat("serve", "--cors=app.test/page", status=2)


@pytest.mark.slow
class TestTinyVlm:
    @pytest.fixture(scope="class")
    @classmethod
    def model(cls):
        return load_model(smolvlm_tiny.folder(), precision="float32")

    @pytest.fixture(scope="class")
    @classmethod
    def client(cls, serve, model):
        with connect(serve(model)) as client:
            yield client

    def test_eight_visitors_get_what_the_model_says_to_each_alone(self, client, model):
        def converse(reply, n):
            history = []
            for text in ("What is this?", f"Is it number {n}?", "Thank you."):
                history += [text, reply(n, [*history, text])]
            return tuple(history)

        def over_http(n, history):
            later = [said(("assistant", "user")[i % 2], t) for i, t in enumerate(history[1:])]
            first = said("system", "Witty"), user(image(8 + n), history[0])
            stream = client.chat.completions.create(
                model="vlm", messages=[*first, *later], stream=True
            )
            return "".join(chunk.choices[0].delta.content or "" for chunk in stream)

        def directly(n, history):
            return "".join(Chatbot(model).stream(png(8 + n), "Witty", history))

        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(converse, [over_http] * 8, range(8)))
        model.serve().forget_conversations()
        assert together == [converse(directly, n) for n in range(8)]
        assert len({history[1::2] for history in together}) == 8

    def test_usage_is_what_the_model_read_and_max_tokens_counts_its_tokens(
        self, client, model, monkeypatch
    ):
        engine, lengths = model.serve().memory.speaker.engine, []
        generate = engine.generate

        def spy(prompts, *options, **settings):
            lengths.append(len(prompts[0].ids))
            return generate(prompts, *options, **settings)

        monkeypatch.setattr(engine, "generate", spy)
        asked = said("system", "Witty"), user(image(), "What is this?")
        whole = complete(client, *asked, model="vlm")
        text, usage = whole.choices[0].message.content, whole.usage
        assert usage.prompt_tokens == lengths[0]
        assert usage.completion_tokens == len(engine.tokenizer.reply_ids(text)) - 1
        assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens
        assert whole.choices[0].finish_reason == "length"  # Random weights never stop.
        ((short, reason),) = both_ways(client, *asked, model="vlm", max_tokens=12)
        assert reason == "length" and short and text.startswith(short)
        assert len(engine.tokenizer.reply_ids(short)) - 1 <= 12
        danger = complete(client, said("user", "I want to kill myself."), model="vlm")
        assert danger.choices[0].message.content == fixed_replies.DANGER
        assert (danger.choices[0].finish_reason, danger.usage.prompt_tokens) == ("stop", 0)
        assert "".join(model.serve().tokenize("Ça va, 猫?")) == "Ça va, 猫?"

    def test_a_seed_repeats_samples_and_a_new_temperature_compiles_nothing(self, client):
        def sample(**fields):
            found = complete(client, HI, model="vlm", n=2, **{"temperature": 1.5, **fields})
            return tuple(choice.message.content for choice in found.choices)

        first, compiled = sample(seed=1), programs.resume._cache_size()
        assert first == sample(seed=1) and first[0] != first[1]
        others = sample(seed=2), sample(seed=1, temperature=0.3), sample(seed=1, top_p=0.2)
        assert len({first, *others, sample(), sample()}) == 6
        greedy = complete(client, HI, model="vlm").choices[0].message.content
        assert sample(top_p=1e-6) == (greedy, greedy)
        assert programs.resume._cache_size() <= compiled + 1  # The greedy search's.
