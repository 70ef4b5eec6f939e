import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from imagechat_jax.web.service import MAX_PHOTO_BYTES


def chat(site, photo, **fields):
    return site.post("/api/chat", data=fields, files={"photo": ("photo", photo)})


def test_a_photo_gives_the_command_lines_reply(chat_site, retriever, photos, tmp_path, imagechat):
    turned, exif = tmp_path / "turned.jpg", Image.Exif()
    exif[0x0112] = 6
    Image.open(photos[0]).save(turned, exif=exif)
    history = ["Would it suit my kitchen?", "Ça, c'est <b>pour</b> ma sœur; @home"]
    flags = [f"--history={text}" for text in history]
    expected = imagechat("chat", turned, f"--model={retriever}", "--style=sweet", *flags)
    assert chat(chat_site, turned.read_bytes(), style="sweet", history=history).json() == expected
    assert chat(chat_site, turned.read_bytes(), style="sweet").json() != expected


def test_eight_at_once_get_their_own_replies(chat_site, photos):
    bot = chat_site.service.chatbot(None)

    def converse(reply, n):
        history = []
        for said in ("For the kitchen?", "Ask my uncle.", "Thank you."):
            history += [reply(photos[n], bot.styles[n % len(bot.styles)], history), said]
        return tuple(history)

    def over_http(photo, style, history):
        return chat(chat_site, photo.read_bytes(), style=style, history=history).json()["reply"]

    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(converse, [over_http] * 8, range(8)))
    assert found == [converse(lambda *turn: bot.reply(*turn).text, n) for n in range(8)]
    assert len(set(found)) == 8


@pytest.mark.parametrize(
    ("route", "field", "nearest"),
    [
        ("chat", "Style", "style"),
        ("chat", "history[]", "history"),
        ("ask", "questoin", "question"),
        ("question", "image", "photo"),
        ("narrate", "answers", "answer"),
        ("remember", "profil", "profile"),
    ],
)
def test_an_unknown_field_is_refused_with_the_nearest(chat_site, route, field, nearest):
    response = chat_site.post(f"/api/{route}", data={field: "x"}, files={"photo": ("p", b"")})
    assert response.status_code == 400
    assert response.json() == {"error": f"There is no field {field!r}. Nearest: {nearest!r}."}


def test_a_repeated_field_is_refused(chat_site, photos):
    response = chat_site.post("/api/chat", files=[("photo", photos[0].read_bytes())] * 2)
    assert response.status_code == 400 and "'photo' is given more than once" in response.text


def test_a_field_in_the_address_is_refused(chat_site, photos):
    response = chat_site.post("/api/chat?style=Sweet", files={"photo": photos[0].read_bytes()})
    assert response.status_code == 400 and "'style' is in the address" in response.text


def test_models_lists_what_is_loaded(chat_site):
    found = chat_site.get("/api/models").json()
    assert list(found["chat"]) == ["retrieval"] and found["narrative"] is False
    assert "Witty" in found["chat"]["retrieval"]["styles"]


def vast_png():
    file = io.BytesIO()
    Image.new("1", (12_000, 11_000)).save(file, "PNG", compress_level=1)
    return file.getvalue()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda photo: b"", "not an image"),
        (lambda photo: b"<svg><script>alert(1)</script></svg>", "not an image"),
        (lambda photo: photo[: len(photo) // 2], "damaged or cut short"),
        (lambda photo: photo.ljust(MAX_PHOTO_BYTES + 1), "over 25 MB"),
        (lambda photo: vast_png(), "over 120,000,000 pixels"),
    ],
)
def test_a_bad_photo_is_explained(chat_site, photos, spoil, message):
    response = chat(chat_site, spoil(photos[0].read_bytes()))
    assert response.status_code == 400 and message in response.json()["error"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"style": "Wity"}, "nearest"),
        ({"model": "generative"}, "Choose from retrieval."),
        ({"history": "x" * 10_001}, "over 10,000 characters"),
        ({"history": ["x"] * 1001}, "Too many fields"),
    ],
)
def test_a_bad_field_is_explained(chat_site, photos, fields, message):
    response = chat(chat_site, photos[0].read_bytes(), **fields)
    assert response.status_code == 400 and message in response.json()["error"]


def test_a_photo_is_never_read_from_a_path(chat_site, photos):
    for body in ("data", "json"):
        response = chat_site.post("/api/chat", **{body: {"photo": str(photos[0])}})
        assert response.status_code == 400 and "curl -F photo=@FILE" in response.json()["error"]


def test_a_route_whose_model_is_absent_says_so(chat_site, photos):
    response = chat_site.post("/api/narrate", files={"photo": photos[0].read_bytes()})
    assert response.status_code == 400 and "no narrative model" in response.json()["error"]
