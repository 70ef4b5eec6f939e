"""The Chat tab."""

import json

import gradio as gr

from imagechat_jax.data.photos import open_photo
from imagechat_jax.errors import UserError
from imagechat_jax.text.styles import short_name
from imagechat_jax.web import markup
from imagechat_jax.web.tab import Changes, Tab

MAX_COMPARED = 6

_FIRST_STYLES = ("Witty", "Sweet", "Gloomy")


class ChatTab(Tab):
    def _lay_out(self) -> None:
        names = list(self._service.chatbots)
        style, _ = self._style_lists(None, None, [])
        self._turns = self._kept("[]")  # JSON: for each turn a role, a speaker and a text.
        with gr.Row():
            self._style = gr.Dropdown(label="Style (type to search)", interactive=True, **style)
            self._model = gr.Radio(
                [(name.capitalize(), name) for name in names],
                value=names[0],
                label="Model",
                visible=len(names) > 1,
                min_width=285,
            )
        self._transcript = self._view(markup.transcript([]))
        self._message = gr.Textbox(
            label="Message",
            show_label=False,
            container=False,
            placeholder="Say something",
            submit_btn="Send",
            max_lines=4,
            elem_classes="say",
        )
        with gr.Row():
            self._speak = gr.Button("Let the model speak", size="md", min_width=190)
            self._restart = gr.Button("Start over", size="md", min_width=120)

    def _lay_out_below(self) -> None:
        _, compared = self._style_lists(None, None, [])
        with gr.Row(elem_classes="aligned"):
            self._compared = gr.Dropdown(
                label="The latest reply in other styles",
                multiselect=True,
                max_choices=MAX_COMPARED,
                interactive=True,
                scale=5,
                min_width=260,
                **compared,
            )
            self._compare = gr.Button("Compare", size="md", min_width=100)
        self._cards = self._view()

    def _connect(self) -> None:
        shown = [self._turns, self._transcript, self._cards]
        context = [self._photo, self._model, self._turns]
        styles = [self._style, self._compared]
        self._on_photo(self._look, [], [self._photo, self._picture, *shown])
        self._on(
            self._message.submit,
            self._send,
            [*context, self._style, self._message],
            [*shown, self._message],
        )
        self._on(self._speak.click, self._reply, [*context, self._style], shown)
        self._on(self._restart.click, self._blank, [], shown)
        self._on(self._compare.click, self._in_styles, [*context, self._compared], [self._cards])
        self._on(self._model.input, self._switch, [self._model, *styles], styles)

    def _look(self, photo: str) -> Changes:
        with self._working_on(photo) as data:
            picture = markup.picture(open_photo(data))
        return {self._photo: photo, self._picture: picture, **self._blank()}

    def _blank(self) -> Changes:
        return {self._turns: "[]", self._transcript: markup.transcript([]), self._cards: ""}

    def _send(self, photo: str, model: str, said: str, style: str | None, message: str) -> Changes:
        if not message.strip():
            return {}
        said = json.dumps([*json.loads(said), ("you", "You", message.strip())])
        return {**self._reply(photo, model, said, style), self._message: ""}

    def _reply(self, photo: str, model: str, said: str, style: str | None) -> Changes:
        turns = json.loads(said)
        with self._working_on(photo) as data:
            reply = self._service.chatbot(model).reply(data, style, [text for *_, text in turns])
        speaker = short_name(style or "Model")
        if len(self._service.chatbots) > 1:
            speaker += f" · {model}"
        turns.append(("model", speaker, reply.text))
        return {
            self._turns: json.dumps(turns),
            self._transcript: markup.transcript(turns, reply.alternatives),
            self._cards: "",
        }

    def _in_styles(self, photo: str, model: str, said: str, styles: list[str] | None) -> Changes:
        if not styles or len(styles) > MAX_COMPARED:
            raise UserError(f"Choose 1 to {MAX_COMPARED} styles to compare.")
        bot, history = self._service.chatbot(model), [text for *_, text in json.loads(said)[:-1]]
        with self._working_on(photo) as data:
            replies = {style: bot.reply(data, style, history).text for style in styles}
        return {self._cards: markup.comparison(replies)}

    def _switch(self, model: str, style: str | None, compared: list[str] | None) -> Changes:
        one, several = self._style_lists(model, style, compared or [])
        return {self._style: gr.update(**one), self._compared: gr.update(**several)}

    def _style_lists(
        self, model: str | None, style: str | None, compared: list[str]
    ) -> tuple[Changes, Changes]:
        """Returns the settings of both lists, keeping those chosen styles that the model knows."""
        known = sorted(self._service.chatbot(model).styles, key=str.casefold)
        defaults = [name for name in _FIRST_STYLES if name in known]
        defaults += [name for name in known if name not in defaults]
        return (
            {"choices": known, "value": style if style in known else next(iter(defaults), None)},
            {"choices": known, "value": [n for n in compared if n in known] or defaults[:3]},
        )
