"""Usage: imagechat study create FILE --kind=KIND --source=DIR [--model=[NAME=]DIR]...
       imagechat study serve FILE [--port=N] [--host=ADDRESS]
       imagechat study report FILE [--figure=PNG] [--automated]
       imagechat study export FILE --output=DIR [--automated]

Repeats the papers' human studies, and collects training data. FILE holds the whole study.
"""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from imagechat_jax.cli import common, study_tables
from imagechat_jax.core import manifest, outputs, storage
from imagechat_jax.errors import UserError
from imagechat_jax.studies import creation, export, report
from imagechat_jax.studies.kinds import KINDS
from imagechat_jax.studies.plan import StudyPlan
from imagechat_jax.studies.store import Study

_TEXTS = {
    "kind": f"One of {', '.join(KINDS)}.",
    "source": "A data folder, a plain folder of photos, or `synthetic`.",
    "images": "A folder of photos, if they are not in the data folder.",
    "split": "A data folder's split. The default is test, or train for a collection.",
    "host": "The address to listen on. The default, 127.0.0.1, admits this machine alone.",
    "figure": "A .png, .svg or .pdf file to plot the report in.",
    "output": "A new folder for the export.",
}
_COUNTS = {
    "photos": "The size of the seeded sample of photos. The default is 100.",
    "raters": "Raters for each item. The default is 1 to 3, by the kind.",
    "per_rater": "The most items for one rater. For choices it is 10 photos, and else unlimited.",
    "turns": "Turns of each dialogue to rate or collect. The default is 3.",
}
_SYSTEMS = {
    "model": "[NAME=]DIR of a model to study, or a chat-completions URL. Repeat it for several.",
    "predictions": "[NAME=]FILE of a system's outputs. Repeat it for several.",
}
_PLANNED = tuple(field.name for field in dataclasses.fields(StudyPlan))


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    for name, summary in _TEXTS.items():
        flags.DEFINE_string(name, None, summary, values)
    for name, summary in _COUNTS.items():
        flags.DEFINE_integer(name, None, summary, 1, 10**9, flag_values=values)
    for name, summary in _SYSTEMS.items():
        flags.DEFINE_multi_string(name, None, summary, values)
    flags.DEFINE_list(
        "baselines", None, "The first narrative model's baselines, with commas.", values
    )
    flags.DEFINE_list("styles", None, "Styles to reply in, with commas.", values)
    flags.DEFINE_integer("seed", None, "Seeds the sample of photos.", flag_values=values)
    flags.DEFINE_integer("port", 7861, "The port; 0 is any free one.", 0, 65535, flag_values=values)
    flags.DEFINE_bool("automated", False, "Use automated raters' answers, not people's.", values)
    common.define_overwrite(values)


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    if not arguments or arguments[0] not in _ACTIONS:
        raise UserError(f"Say what to do: imagechat study {'|'.join(_ACTIONS)} FILE. See --help.")
    action, path = common.positional(arguments, "ACTION", "FILE")
    for other, (_, names) in _ACTIONS.items():
        for name in names:
            if values[name].present and name not in _ACTIONS[action][1]:
                raise UserError(f"--{name} belongs to `study {other}`. Leave it out.")
    manifest.local_path(path)  # Refuses a URL.
    return _ACTIONS[action][0](storage.user_path(path), values)


def _create(path: Path, values: flags.FlagValues) -> common.Output:
    for name in ("kind", "source"):
        common.required(values, name)
    given: dict[str, Any] = {name: values[name].value for name in _PLANNED if values[name].value}
    lists: dict[str, Any] = {k: tuple(v) for k, v in given.items() if isinstance(v, list)}
    result = creation.create(path, StudyPlan(**given | lists), values.overwrite)
    text = (
        f"Photos: {result['photos']:,}. Items: {result['items']:,}. Raters needed to finish: "
        f"{result['raters_needed']:,} or more.\nNext: imagechat study serve {path}"
    )
    return common.Output(result, text)


def _serve(path: Path, values: flags.FlagValues) -> common.Output:
    from imagechat_jax.studies import server  # The one part that needs the `web` extra.

    server.serve(Study(path), values.host or "127.0.0.1", values.port)
    return common.Output({"study": str(path)}, f"Next: imagechat study report {path}")


def _report(path: Path, values: flags.FlagValues) -> common.Output:
    if values.figure:
        from imagechat_jax.studies import plots

        style = plots.format_of(values.figure)
        figure = outputs.check_file(values.figure, "study figure", [path], values.overwrite)
    result = report.report(Study(path), values.automated)
    if values.figure:
        outputs.write_file(figure, "study figure", plots.draw(result, style))
    return common.Output(result, study_tables.text(result))


def _export(path: Path, values: flags.FlagValues) -> common.Output:
    folder = manifest.local_path(common.required(values, "output"))
    result = export.export(Study(path), folder, values.automated, values.overwrite)
    return common.Output(result, f"Wrote to {folder}: {', '.join(result['files'])}")


_ACTIONS: dict[str, tuple[Callable[[Path, flags.FlagValues], common.Output], tuple[str, ...]]] = {
    "create": (_create, (*_PLANNED, "overwrite")),
    "serve": (_serve, ("host", "port")),
    "report": (_report, ("figure", "automated", "overwrite")),
    "export": (_export, ("output", "automated", "overwrite")),
}
