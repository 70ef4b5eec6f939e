"""However a photo is stored, the models see what people see."""

import io

import pytest
from PIL import Image

pytestmark = pytest.mark.slow


@pytest.fixture
def stored(scenes):
    """One wide picture, in files that hold the same pixels."""
    picture = Image.open(min((scenes / "images").iterdir())).convert("RGB").resize((150, 60))
    on_its_side = Image.Exif()
    on_its_side[0x0112] = 6
    forms = [
        (picture, "PNG", {}),
        (picture.rotate(90, expand=True), "PNG", {"exif": on_its_side}),
        (picture.rotate(90, expand=True), "WEBP", {"exif": on_its_side, "lossless": True}),
        (picture.convert("RGBA"), "PNG", {}),
        (picture.convert("CMYK"), "TIFF", {}),
        (picture, "PNG", {"save_all": True, "append_images": [picture.rotate(180)]}),
    ]
    files = [io.BytesIO() for _ in forms]
    for file, (image, kind, options) in zip(files, forms, strict=True):
        image.save(file, kind, **options)
    return [file.getvalue() for file in files]


def test_the_reply_is_the_same(retriever, stored):
    from imagechat_jax.conversation.chatbot import Chatbot

    bot = Chatbot(retriever)
    (reply,) = {bot.reply(photo, bot.styles[0]) for photo in stored}
    assert reply != bot.reply(None, bot.styles[0])


def test_the_narrative_is_the_same_and_its_boxes_fit_the_upright_photo(narrative_model, stored):
    from imagechat_jax.conversation.narrator import Narrator

    narrator = Narrator(narrative_model)
    first, *others = (narrator.narrate(photo).sentences for photo in stored)
    assert first and all(sentences == first for sentences in others)
    for x0, y0, x1, y1 in (sentence.box for sentence in first):
        assert 0 <= x0 < x1 <= 150 and 0 <= y0 < y1 <= 60
    assert max(sentence.box[2] for sentence in first) > 60
