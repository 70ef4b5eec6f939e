"""The Narrate tab."""

import gradio as gr

from imagechat_jax.conversation import abilities
from imagechat_jax.conversation.profile import Profile
from imagechat_jax.conversation.results import Narrative, Question
from imagechat_jax.data.photos import open_photo
from imagechat_jax.errors import UserError
from imagechat_jax.web import markup
from imagechat_jax.web.tab import Changes, Tab

_DOWNLOAD = """(profile) => {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([profile], {type: "application/json"}));
  link.download = "profile.json";
  link.click();
}"""


class NarrateTab(Tab):
    def _lay_out(self) -> None:
        empty = Profile()
        self._profile = self._kept(empty.to_json())
        # The profile before this photo, so that a changed answer replaces the first one.
        self._earlier = self._kept(empty.to_json())
        self._question = self._kept("")
        self._story = self._view(
            markup.paragraph("hint story", "Add a photo to hear what the model sees in it.")
        )
        with gr.Column(visible=False, elem_classes="asking", min_width=0) as self._asking:
            self._asked = self._view()
            self._choice = gr.Radio(
                [], label="Choices", show_label=False, container=False, interactive=True
            )
            self._typed = gr.Textbox(
                label="Your own answer",
                show_label=False,
                container=False,
                placeholder="Or your own words",
                submit_btn="Answer",
                max_lines=1,
                elem_classes="say",
            )
        self._interests = self._view(_interests(empty))
        with gr.Row():
            self._download = gr.Button("Download profile", size="md", min_width=170)
            self._clear = gr.Button("Clear profile", size="md", min_width=170)

    def _connect(self) -> None:
        told = [self._picture, self._story, self._profile, self._interests]
        told += [self._choice, self._typed]
        begun = [*told, self._photo, self._earlier, self._question, self._asked, self._asking]
        context = [self._photo, self._earlier, self._question]
        self._on_photo(self._begin, [self._profile], begun)
        self._on(self._choice.input, self._choose, [*context, self._choice], told)
        self._on(self._typed.submit, self._type, [*context, self._typed], told)
        self._on(self._clear.click, self._forget, [self._photo], begun)
        self._download.click(None, self._profile, js=_DOWNLOAD)

    def _begin(self, photo: str, stored: str) -> Changes:
        narrator, profile = self._service.narrator, Profile.from_json(stored)
        with self._working_on(photo) as data:
            asks, follows = map(narrator.can, (abilities.Asks, abilities.FollowsProfile))
            question = narrator.question(data) if asks else Question("", ())
            narrative = narrator.narrate(data, profile=profile if follows else None)
            heading = "Told with your interests" if narrative.focus else "What the model sees"
            told = self._tell(data, heading, narrative, profile)
        return {
            **told,
            self._photo: photo,
            self._earlier: stored,
            self._question: question.text,
            self._asked: markup.paragraph("question", question.text),
            self._asking: gr.update(visible=asks),
            self._choice: gr.update(choices=list(question.choices), value=None),
            self._typed: "",
        }

    def _choose(self, photo: str, earlier: str, question: str, answer: str) -> Changes:
        return {**self._answer(photo, earlier, question, answer), self._typed: ""}

    def _type(self, photo: str, earlier: str, question: str, answer: str) -> Changes:
        return {**self._answer(photo, earlier, question, answer), self._choice: None}

    def _answer(self, photo: str, earlier: str, question: str, answer: str) -> Changes:
        if not answer.strip():
            raise UserError("Pick one of the choices, or type an answer.")
        narrator, profile = self._service.narrator, Profile.from_json(earlier)
        with self._working_on(photo) as data:
            narrative = narrator.narrate(data, question, answer, profile)
            if narrator.can(abilities.FollowsProfile):
                profile = narrator.remember(profile, data, question, answer)
            return self._tell(data, f"Told for your answer, “{answer.strip()}”", narrative, profile)

    def _forget(self, photo: str) -> Changes:
        empty = Profile().to_json()
        return self._begin(photo, empty) if photo else {}

    def _tell(self, photo: bytes, heading: str, narrative: Narrative, profile: Profile) -> Changes:
        return {
            self._picture: markup.picture(open_photo(photo), narrative),
            self._story: markup.story(heading, narrative),
            self._profile: profile.to_json(),
            self._interests: _interests(profile),
        }


def _interests(profile: Profile) -> str:
    held = {0: "is empty", 1: "holds 1 answer"}.get(len(profile), f"holds {len(profile)} answers")
    return markup.paragraph(
        "interests", f"Your profile {held}. Your answers steer the stories of your next photos."
    )
