import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from imagechat_jax import Narrator, Profile, UserError, load_model, to_statement
from imagechat_jax.conversation import figure
from imagechat_jax.conversation.profile import Choice
from imagechat_jax.data import scenes
from imagechat_jax.systems.narrative import interest
from imagechat_jax.systems.narrative.crops import PhotoCrop
from imagechat_jax.systems.narrative.parts import Parts
from imagechat_jax.systems.narrative.statements import is_yes_no

BACKGROUND = "What color is the background?"


def test_answers_depend_on_the_photo(narrator, annotated):
    right = []
    for number in range(225, 245):
        image = Image.open(annotated / "images" / f"{number}.png")
        found = narrator.ask(image, BACKGROUND)
        assert 0 < found.probability <= 1
        right.append(scenes.COLOURS.get(found.answer) == image.getpixel((0, 0)))
    assert np.mean(right) > 0.6


def test_sentences_are_the_models_answers_and_do_not_repeat(narrator, annotated):
    counts = []
    for number in range(225, 231):
        narrative = narrator.narrate(annotated / "images" / f"{number}.png")
        texts = [sentence.text for sentence in narrative.sentences]
        assert texts == [to_statement(s.question, s.answer) for s in narrative.sentences]
        assert len({sentence.question for sentence in narrative.sentences}) == len(texts)
        assert (narrative.text, narrative.focus) == (" ".join(texts), None)
        counts.append(len(texts))
    assert 2 <= np.mean(counts) <= max(counts) <= 6


@pytest.mark.parametrize("size", [(1, 1), (3200, 40), (64, 64)])
def test_boxes_lie_in_the_photos_own_pixels(narrator, photo, size):
    image = Image.open(photo).resize(size)
    narrative = narrator.narrate(image, "What is in the picture?", "a circle")
    left, top, right, bottom = narrative.focus
    assert 0 <= left < right <= size[0] and 0 <= top < bottom <= size[1]
    assert right - left >= size[0] / 10
    for x0, y0, x1, y1 in (sentence.box for sentence in narrative.sentences):
        assert left <= x0 < x1 <= right and top <= y0 < y1 <= bottom
    assert figure.draw(image, narrative).width > 600


def test_a_persons_answer_comes_first_and_is_not_contradicted(narrator, photo):
    narrative = narrator.narrate(photo, "what colour is the background", "Purple")
    assert narrative.sentences[0].text == "The background is purple."
    assert narrative.text.count("The background is") == 1


def test_an_answer_that_makes_no_sentence_is_passed_over(narrator, photo):
    narrative = narrator.narrate(photo, BACKGROUND, "no idea")
    assert narrative.focus and "idea" not in narrative.text


def test_the_control_leaves_the_question_out(narrative_model, photo):
    control = Narrator(narrative_model, baseline="no_question")
    asked = (BACKGROUND, "How many shapes are there?")
    assert len({control.narrate(photo, question, "circle") for question in asked}) == 1


def test_the_question_for_a_person_has_no_obvious_answer(narrator, annotated):
    photos = [annotated / "images" / f"{number}.png" for number in range(229, 244)]
    asked = {photo: narrator.question(photo) for photo in photos}
    written = {photo: found for photo, found in asked.items() if found.text != interest.FALLBACK}
    assert len(written) >= 3
    for photo, question in written.items():
        assert narrator.ask(photo, question.text).probability < 0.33  # narration.open_below
        assert not is_yes_no(question.text) and len(set(question.choices)) == 3


def test_the_control_question_is_not_tested_for_openness(narrative_model, photo):
    control = Narrator(narrative_model, baseline="vqg_only", narration={"open_below": 0.0})
    assert control.question(photo).text != interest.FALLBACK


def test_the_search_for_a_question_has_a_fallback(narrative_model, photo):
    question = Narrator(narrative_model, narration={"open_below": 0.0}).question(photo)
    assert question.text == interest.FALLBACK and len(question.choices) == 3


def test_profiles_lead_to_what_their_owners_chose(narrator, annotated):
    """Each of two people has always picked one shape. They part wherever the model sees both."""
    photos = [annotated / "images" / f"{number}.png" for number in range(241, 252)]
    leads = []
    for liked in ("circle", "triangle"):
        profile = Profile()
        for number in range(225, 229):
            seen = annotated / "images" / f"{number}.png"
            profile = narrator.remember(profile, seen, interest.FALLBACK, f"the big {liked}")
        told = [narrator.narrate(photo, profile=profile) for photo in photos]
        leads.append([narrative.focus and narrative.sentences[0].answer for narrative in told])
    different = [pair for pair in zip(*leads, strict=True) if pair[0] != pair[1]]
    assert len(different) >= 3 and set(different) == {("circle", "triangle")}


def test_a_profile_from_another_backbone_still_counts(narrator, photo):
    (made,) = narrator.remember(Profile(), photo, BACKGROUND, "circle").choices
    foreign = Profile((dataclasses.replace(made, backbone="other", features="ADgAwA=="),))
    assert narrator.narrate(photo, profile=foreign).focus


def test_interests_in_words_and_choices_without_features_lead(narrator, annotated):
    photos = [annotated / "images" / f"{number}.png" for number in range(241, 246)]

    def leads(profile):
        told = (narrator.narrate(photo, profile=profile) for photo in photos)
        return [narrative.focus and narrative.sentences[0].answer for narrative in told]

    both = zip(*(leads(Profile().add(f"Big {x}s")) for x in ("circle", "triangle")), strict=True)
    assert ("circle", "triangle") in both
    assert any(leads(Profile((Choice(interest.FALLBACK, "circle"),))))


def test_a_profile_of_unknown_answers_changes_nothing(narrator, photo, caplog):
    profile = narrator.remember(Profile(), photo, BACKGROUND, "quagga")
    assert narrator.narrate(photo, profile=profile) == narrator.narrate(photo)
    assert "knows none" in caplog.text


def test_threads_and_forms_of_a_photo_give_one_result(narrator, photo):
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(narrator.narrate, [str(photo), photo.read_bytes(), Image.open(photo)])
    assert len(set(found)) == 1


def test_an_opening_keeps_a_questions_own_probability(narrative_model, photo):
    crops = [PhotoCrop.of(Image.open(photo))] * 2
    parts = Parts(load_model(narrative_model), {})
    free, led = map(dict, parts.write("questions", crops, ["", "what color"], parts.settings.beams))
    assert all(question.startswith("What color") for question in led)
    assert led[BACKGROUND] == pytest.approx(free[BACKGROUND], abs=1e-4)


@pytest.mark.parametrize(
    ("question", "named"),
    [(" ? ", "empty"), ("why " * 100, "300"), ("What race is the man?", "does not guess")],
)
def test_ask_refuses(narrator, photo, question, named):
    with pytest.raises(UserError, match=named):
        narrator.ask(photo, question)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"baseline": "densecap"}, "no baseline"),
        ({"baseline": "stories"}, "no stories part"),
        ({"narration": {"length": 3}}, "no field length"),
        ({"narration": {"regions": "many"}}, "type"),
        ({"narration": {"regions": -1}}, "at least 0"),
    ],
)
def test_bad_options_are_named(narrative_model, photo, options, named):
    with pytest.raises(UserError, match=named):
        Narrator(narrative_model, **options).narrate(photo)
