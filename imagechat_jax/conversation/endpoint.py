"""Anyone's chat-completions endpoint, as a model that replies, answers and narrates."""

import base64
import io
import json
import math
import os
import re
import urllib.parse
from collections.abc import Sequence
from typing import Any

import requests
import urllib3
from PIL import Image

from imagechat_jax.conversation import wording
from imagechat_jax.conversation.results import Answer, Narrative, Sentence
from imagechat_jax.core.storage import PathLike, is_endpoint
from imagechat_jax.data.dialogue_formats import MAX_TEXT_CHARACTERS
from imagechat_jax.data.fetching import RETRY
from imagechat_jax.errors import RefusalError, UserError
from imagechat_jax.text import styles
from imagechat_jax.training.model_folder import ModelFolder, load_model

# Not OPENAI_API_KEY, which would then go to any host that is named.
KEY_VARIABLE = "IMAGECHAT_API_KEY"

_LONGEST_SIDE, _MOST_BYTES, _TIMEOUT_SECONDS = 1536, 1 << 22, (30, 300)
_REFUSALS = ("content_filter", "content_policy_violation")


def open_model(model: PathLike | ModelFolder, **inference: Any) -> ModelFolder:
    """Like `load_model`, and also takes an endpoint's URL."""
    return (
        Endpoint(str(model), **inference) if is_endpoint(model) else load_model(model, **inference)
    )


class Endpoint(ModelFolder):
    """Stands in for a model folder. Its name is a base URL, as in https://host/v1#model."""

    def __init__(self, url: str, **inference: Any) -> None:
        if re.search(r"[@?]", url.partition("#")[0]):  # Names are stored and printed.
            raise UserError(
                f"An endpoint's URL may hold no password or query. Put its key in ${KEY_VARIABLE}."
            )
        self.name, self.kind, self.part_names = url, "remote", ()
        self.inference = self._taken(inference, ())
        self._remote = Remote(Client(url))

    def serve(self, **options: Any) -> "Remote":
        self._taken(options, ())
        return self._remote


class Remote:
    """Has the abilities Replies, Answers and Narrates. It gives no boxes or probabilities."""

    styles = styles.STANDARD  # To offer in lists. Any words will do.

    def __init__(self, client: "Client") -> None:
        self._client = client

    def replies(self, photo: Image.Image | None, style: str, history: Sequence[str]) -> list[str]:
        return [self._ask(photo, wording.for_history(history, photo is not None), style)]

    def answers(self, photo: Image.Image, question: str) -> list[Answer]:
        # VQA's official accuracy may count "Yes." as missing "yes".
        text = self._ask(photo, [wording.for_question(question)])
        return [Answer(text.rstrip(".").lower(), math.nan)]

    def narrate(self, photo: Image.Image, chosen: tuple[str, str] | None) -> Narrative:
        about = (
            ' When asked "{}", I answered "{}". Dwell on that.'.format(*chosen) if chosen else ""
        )
        text = self._ask(photo, [wording.NARRATE + about])
        return Narrative((Sentence(text, "", "", (0, 0, *photo.size)),))

    def _ask(self, photo: Image.Image | None, turns: Sequence[str], style: str = "") -> str:
        messages: list[dict[str, Any]] = [
            {"role": "assistant" if n % 2 else "user", "content": text}
            for n, text in enumerate(turns)
        ]
        if photo is not None:
            shown = {"type": "image_url", "image_url": {"url": _data_url(photo)}}
            messages[0]["content"] = [shown, {"type": "text", "text": turns[0]}]
        if style:
            messages.insert(0, {"role": "system", "content": wording.for_style(style)})
        return self._client.complete(messages)


class Client:
    """Retries what is transient. It follows no redirect, and shows the key in no message."""

    def __init__(self, url: str) -> None:
        base, self._model = urllib.parse.urldefrag(url)
        self._base = base.rstrip("/").removesuffix("/chat/completions")
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise UserError(f"${KEY_VARIABLE} holds a space or an odd character. Copy it again.")
        self._session = requests.Session()
        adapter = requests.adapters.HTTPAdapter(max_retries=RETRY.new(allowed_methods=None))
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, adapter)

    def complete(self, messages: Sequence[Any]) -> str:
        """Returns the reply's text, or raises `RefusalError`."""
        self._model = self._model or self._only_model()
        request = {"model": self._model, "messages": messages, "temperature": 0}
        match self._call("POST", "chat/completions", request):
            case {"choices": [{"message": {"refusal": str(why)}}, *_]} if why:
                raise RefusalError(self._plain(why))
            case {"choices": [{"finish_reason": "content_filter"}, *_]}:
                raise RefusalError("The endpoint's filter held the reply back.")
            case {"choices": [{"message": {"content": str() | None as text}}, *_]}:
                return (text or "").strip()[:MAX_TEXT_CHARACTERS]
        raise UserError(f"{self._base} sent no chat completion. Check the URL: most end in /v1.")

    def _only_model(self) -> str:
        match self._call("GET", "models"):
            case {"data": [{"id": str(name)}]}:
                return name
            case {"data": [{"id": str(name)}, *_]}:
                example = self._plain(name)
            case _:
                example = "NAME"
        raise UserError(f"Say which model of {self._base} to use, as in {self._base}#{example}.")

    def _call(self, method: str, route: str, request: Any = None) -> Any:
        url = f"{self._base}/{route}"
        options: dict[str, Any] = {"timeout": _TIMEOUT_SECONDS, "allow_redirects": False}
        try:
            with self._session.request(
                method, url, json=request, auth=self._sign, stream=True, **options
            ) as response:
                content = response.raw.read(_MOST_BYTES, decode_content=True)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise UserError(
                f"Cannot reach {url} ({type(error).__name__}). Check it, and repeat the command."
            ) from None
        try:
            body = json.loads(content)
        except (ValueError, RecursionError):
            body = None
        if (status := response.status_code) == 200:
            return body
        match body:
            case {"error": {"message": str(why), "code": str(code)}} if code in _REFUSALS:
                raise RefusalError(self._plain(why))
            case {"error": {"message": str(why)} | str(why)}:
                pass
            case _:
                why = response.reason
        remedy = f"${KEY_VARIABLE}" if status in (401, 403) else "the URL and the server"
        raise UserError(f"{url} answered {status} ({self._plain(why)}). Check {remedy}.")

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _plain(self, text: str) -> str:
        """Makes a server's words fit to print. Some repeat the key that they refuse."""
        text = text.replace(self._key, "KEY") if self._key else text
        return "".join(c if c.isprintable() else " " for c in text[:300])


def _data_url(photo: Image.Image) -> str:
    """Lossless, so that the model sees what ours see, and with nothing but the pixels."""
    bare = Image.frombytes("RGB", photo.size, photo.tobytes())
    bare.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    bare.save(file := io.BytesIO(), "PNG", compress_level=3)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
