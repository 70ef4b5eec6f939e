"""The model card. It states what the model folder and its author say, and guesses nothing."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from huggingface_hub import ModelCardData

from imagechat_jax import __version__
from imagechat_jax.conversation import abilities
from imagechat_jax.core import checks, configs
from imagechat_jax.training import portable
from imagechat_jax.training.model_folder import ModelFolder

FILE = "README.md"

_COMMANDS = {
    abilities.Replies: "chat photo.jpg",
    abilities.Answers: 'ask photo.jpg --question="What is this?"',
    abilities.Narrates: "narrate photo.jpg",
}


class About(NamedTuple):
    """See `share` for each."""

    repository: str
    data: str
    terms: str
    license: str
    contents: Sequence[str]
    scores: Mapping[str, Any]


def text(model: ModelFolder, about: About, needs_index: bool) -> str:
    served, parent = model.serve(), model.config.init.model
    commands = [command for kind, command in _COMMANDS.items() if isinstance(served, kind)]
    # A config also names networks for inputs that are switched off.
    used = [n.name for n in portable.networks(model.manifest) if n.weights or n.key == "detector"]
    names = map(portable.HUB_NAME.fullmatch, [parent, *used])
    bases = list(dict.fromkeys(found[1] for found in names if found))
    is_adapter = checks.flatten(model.config).get("model.tuning") == "lora"
    header = ModelCardData(
        library_name="imagechat-jax",
        pipeline_tag="image-text-to-text" if commands else None,
        tags=["jax", "flax", model.kind],
        license=about.license or None,
        base_model=bases or None,
        # Or the hub would take several bases for a merge.
        base_model_relation=("adapter" if is_adapter else "finetune") if bases else None,
    )
    opening = f"A {model.kind} model for imagechat_jax {__version__} or later."
    opening += f" It was fine-tuned from `{parent}`." if parent else ""
    opening += f" It builds on {', '.join(f'`{base}`' for base in bases)}." if bases else ""
    sections = {
        f"# {about.repository}": [opening],
        "## Use": _use(model, f"hf://{about.repository}", commands, needs_index),
        "## Data": [
            about.data or "The author has not described the training data.",
            "\n".join(f"- {line}" for line in about.contents),
        ],
        "## Terms": [
            f"Licence: `{about.license}`." if about.license else "The author has named no licence.",
            about.terms,
            "The training data, and any model that it builds on, have terms of their own.",
        ],
        "## Figures": _figures(about.scores) if about.scores else ["The author has given none."],
    }
    blocks = (block for title, body in sections.items() for block in (title, *body) if block)
    return f"---\n{header.to_yaml()}\n---\n\n" + "\n\n".join(blocks) + "\n"


def _use(model: ModelFolder, name: str, commands: Sequence[str], needs_index: bool) -> list[str]:
    index = f"imagechat index --model={name} --replies=replies.txt --output=my_model"
    lines = [index] if needs_index else []
    lines += (f"imagechat {c} --model={'my_model' if needs_index else name}" for c in commands)
    modules = {task.__module__ for task in configs.task_classes(model.config)}
    has_plug_in = not all(module.startswith("imagechat_jax.") for module in modules)
    return [
        "\n".join(["```sh", *lines, "```"]) if lines else "",
        f'```python\nimport imagechat_jax\n\nmodel = imagechat_jax.load_model("{name}")\n```',
        "It needs the plug-in that registers its task, which is not included." * has_plug_in,
    ]


def _figures(scores: Mapping[str, Any]) -> list[str]:
    about = f"From `imagechat evaluate`, on the {scores['split']} split."
    head = ["| Measure | Value | 95% interval |", "|---|---|---|"]
    return [about, "\n".join([*head, *_rows(scores)])]


def _rows(scores: Mapping[str, Any], label: str = "") -> Iterator[str]:
    """Leaves out the breakdowns by style and question type, which are named by the data."""
    for name, value in scores.items():
        if type(value) in (int, float):
            interval = " to ".join(f"{x:.2f}" for x in scores.get(f"{name}_interval") or ())
            shown = f"{value:,}" if isinstance(value, int) else f"{value:.2f}"
            yield f"| {label}{name} | {shown} | {interval} |"
    for group in ("parts", "rows", "baselines"):
        for name, inner in scores.get(group, {}).items():
            kind = " (baseline)" if group == "baselines" else ""
            yield from _rows(inner, f"{label}{name}{kind}: ")
