"""The requests that are taken, and the shapes of the responses."""

from typing import Annotated, Any, ClassVar, Literal

import pydantic
from pydantic import Field

from imagechat_jax.core import network
from imagechat_jax.data.dialogue_formats import MAX_TEXT_CHARACTERS
from imagechat_jax.errors import UserError

MAX_CHOICES, MAX_MESSAGES = 8, 1000

Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)]
Stop = Annotated[Text, Field(min_length=1)]
FinishReason = Literal["stop", "length", "content_filter"]


class FieldError(UserError):
    """A mistake in one field of a request, which the response names as its `param`."""

    def __init__(self, param: str, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.param, self.code = param, code


class _Taken(pydantic.BaseModel, strict=True):
    """Part of a request. A null is an absent field."""

    harmless: ClassVar[tuple[str, ...]] = ()  # Fields that could not change the answer.
    # For each field that could: what it asks for, and the values that ask for nothing.
    unsupported: ClassVar[dict[str, tuple[str, list[Any]]]] = {}

    @pydantic.model_validator(mode="before")
    @classmethod
    def _checked(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given = {name: value for name, value in given.items() if value is not None}
        for name in [name for name in given if name not in (*cls.model_fields, *cls.harmless)]:
            if name not in cls.unsupported:
                raise FieldError(name, network.unknown_field(name, cls.model_fields))
            feature, neutral = cls.unsupported[name]
            if given[name] not in neutral:
                message = f"This server has no {feature}. Leave out {name!r}."
                raise FieldError(name, message, "unsupported_parameter")
        return given


class ImageURL(_Taken):
    url: str = Field(description="A data URL in base64. No other address is fetched.")
    detail: Literal["auto", "low", "high", "original"] = "auto"


class Part(_Taken):
    harmless = ("prompt_cache_breakpoint",)
    unsupported: ClassVar = {"input_audio": ("audio", []), "file": ("file input", [])}

    type: Literal["text", "image_url", "refusal"]
    text: Text = ""
    image_url: ImageURL | None = None
    refusal: Text = ""

    @pydantic.model_validator(mode="after")
    def _has_its_own_field(self) -> "Part":
        if self.model_fields_set != {"type", self.type}:
            raise ValueError(f"A part of type {self.type} needs the field {self.type!r} alone")
        return self


class Message(_Taken):
    harmless = ("name", "annotations")
    unsupported: ClassVar = {
        **dict.fromkeys(("tool_calls", "tool_call_id", "function_call"), ("tools", [[]])),
        "audio": ("audio", []),
    }

    role: Literal["system", "developer", "user", "assistant"]
    content: list[Part] = Field([], description="A string is one part of text.")
    refusal: Text = ""

    @pydantic.field_validator("content", mode="before", json_schema_input_type=str | list[Part])
    @classmethod
    def _as_parts(cls, content: Any) -> Any:
        return [{"type": "text", "text": content}] if isinstance(content, str) else content


class StreamOptions(_Taken):
    harmless = ("include_obfuscation",)

    include_usage: bool = False


class CompletionRequest(_Taken):
    harmless = (
        *("user", "safety_identifier", "metadata", "service_tier", "parallel_tool_calls"),
        *("prediction", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
    )
    unsupported: ClassVar = {
        **dict.fromkeys(("tools", "functions"), ("tools", [[]])),
        **dict.fromkeys(("tool_choice", "function_call"), ("tools", ["none", "auto"])),
        **dict.fromkeys(("logprobs", "top_logprobs"), ("log-probabilities", [0])),
        **dict.fromkeys(("frequency_penalty", "presence_penalty"), ("such penalty", [0])),
        "response_format": ("JSON mode", [{"type": "text"}]),
        "logit_bias": ("logit bias", [{}]),
        "audio": ("audio", []),
        "modalities": ("output but text", [["text"]]),
        "reasoning_effort": ("reasoning", ["none"]),
        "verbosity": ("verbosity setting", ["medium"]),
        "web_search_options": ("web search", []),
        "moderation": ("moderation but its own safety policy", []),
        "store": ("storage", [False]),
    }

    messages: list[Message] = Field(min_length=1, max_length=MAX_MESSAGES)
    model: Text = Field("", description="The default is the first of /v1/models.")
    style: Text = Field("", description="In place of a system message.")
    n: int = Field(1, ge=1, le=MAX_CHOICES)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float = Field(1.0, ge=0, le=1)
    seed: int | None = None
    stop: list[Stop] = Field([], max_length=4)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()

    @pydantic.field_validator("stop", mode="before", json_schema_input_type=str | list[Stop])
    @classmethod
    def _as_list(cls, stop: Any) -> Any:
        return [stop] if isinstance(stop, str) else stop

    @property
    def token_limit(self) -> int | None:
        return min(filter(None, (self.max_tokens, self.max_completion_tokens)), default=None)


class Said(pydantic.BaseModel):
    role: Literal["assistant"] = "assistant"
    content: str | None
    refusal: str | None = None


class Choice(pydantic.BaseModel):
    index: int
    message: Said
    finish_reason: FinishReason
    logprobs: None = None


class Usage(pydantic.BaseModel):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class Completion(pydantic.BaseModel):
    id: str
    object: Literal["chat.completion"] = "chat.completion"
    created: int
    model: str
    choices: list[Choice]
    usage: Usage | None


class Model(pydantic.BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str = "imagechat"


class Models(pydantic.BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


class Problem(pydantic.BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class Error(pydantic.BaseModel):
    error: Problem
