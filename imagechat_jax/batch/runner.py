"""Running a command over a batch's lines."""

import collections
import functools
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from PIL.Image import Image

from imagechat_jax import __version__
from imagechat_jax.batch import inputs
from imagechat_jax.batch.commands import COMMANDS, Command, Fields, Model
from imagechat_jax.batch.output import Output, Stamp, encoded, locked, photo_digest
from imagechat_jax.core import outputs, progress, storage
from imagechat_jax.data.photos import open_photo
from imagechat_jax.errors import PhotoError, RefusalError, UserError

_AHEAD = 2  # Photos that are decoded while the model works. A large one takes 360 MB.

_Opened = Future[tuple[Image, str]]  # A photo, and its file's digest.


def run_batch(
    command: str,
    source: storage.PathLike,
    output: storage.PathLike | Callable[[dict[str, Any]], object],
    *,
    model: Model | None = None,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, int]:
    """Runs "chat", "ask" or "narrate" on a folder of photos or a JSON Lines file.

    A bad photo or a refused question gets an `error` in its line. Repeating a call resumes its
    file, and tries the failed lines again.

    Example:
      imagechat_jax.run_batch("ask", "photos", "answers.jsonl", question="Is it raining?")
      imagechat_jax.run_batch("chat", "lines.jsonl", print, style="Witty")

    Args:
      command: Its name.
      source: A folder, or a file with a `photo` on each line.
      output: A JSON Lines file, or a function that takes each result in the input's order.
      model: A model folder, hf:// name or loaded model. The default is the command's.
      overwrite: Whether to start again if `output` holds anything but this batch's lines.
      **options: Defaults for the lines' `question`, `answer`, `style` and `history`. Also `ranker`,
        `decoding` and `filter_offensive` for chat, and `baseline` and `profile` for narrate.

    Returns:
      The counts of all `lines`, of those that `failed`, and of those `resumed` from an earlier run.
    """
    if command not in COMMANDS:
        raise UserError(f"{command!r} takes no batch. Choose from {', '.join(COMMANDS)}.")
    given = {name: options.pop(name, None) for name in COMMANDS[command].reads}
    defaults = json.loads(json.dumps({name: value for name, value in given.items() if value}))
    lines = _keyed(inputs.read(source))
    has_question = defaults or any("question" in line.fields for line in lines.values())
    if command == "ask" and not has_question:
        raise UserError('--question is needed, or a "question" on each line of a JSON Lines file.')
    job: Command = COMMANDS[command](model, **options)
    settings = [__version__, command, defaults, job.settings, [m.inference for m in job.models]]
    run = Stamp(storage.digest(job.identity())[:8], storage.digest(settings)[:8])
    counts = {"lines": len(lines), "failed": 0, "resumed": 0}

    def results(due: Mapping[str, inputs.Line]) -> Iterator[tuple[Stamp, dict[str, Any]]]:
        counts["resumed"] = len(lines) - len(due)
        made = _results(job, defaults, due)
        bar = progress.bar(command, made, total=len(lines), initial=counts["resumed"], unit="line")
        for key, photo, record in bar:
            counts["failed"] += "error" in record
            yield run._replace(line=key, photo=photo), record

    if callable(output):
        order, waiting = collections.deque(lines), {}
        for stamp, record in results(lines):
            waiting[stamp.line] = record
            while order and order[0] in waiting:
                output(waiting.pop(order.popleft()))
        return counts
    photos = {key: line.path for key, line in lines.items()}
    read = [source, *filter(_is_file, set(photos.values())), *(m.path for m in job.models)]
    with locked(path := outputs.check_file(output, "batch", read, overwrite)):
        file = Output(path, run, photos, overwrite)
        for stamp, record in results({k: x for k, x in lines.items() if k not in file.done}):
            file.add(stamp.line, encoded(stamp, record))
        file.finish()
    return counts


def _keyed(lines: Sequence[inputs.Line]) -> dict[str, inputs.Line]:
    """Names a line by its content, so that an input may grow. Equal lines are numbered."""
    seen, found = collections.Counter[str](), {}
    for line in lines:
        seen[content := storage.digest(line.fields)] += 1
        found[storage.digest(content, seen[content])[:16]] = line
    return found


def _results(
    job: Command, defaults: Fields, lines: Mapping[str, inputs.Line]
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yields each line's key, its photo's digest and its record.

    A photo's lines run in a row, since a model remembers only its latest photos' encodings.
    """
    by_photo: dict[Path | None, list[str]] = {}
    for key, line in lines.items():
        by_photo.setdefault(line.path, []).append(key)
    check_model = functools.cache(lambda: job.check(defaults))
    for keys, opened in zip(by_photo.values(), _opened(list(by_photo)), strict=True):
        for key in keys:
            own, digest = lines[key].fields, ""
            fields = {**own, **{k: v for k, v in defaults.items() if own.get(k) is None}}
            try:
                photo, digest = opened.result()
                result = job.run(photo, fields)
            except (PhotoError, RefusalError) as error:
                result = {"error": lines[key].error or str(error)}
            except UserError as error:
                check_model()
                result = {"error": str(error)}
            yield key, digest, _carried(fields, (*job.writes, "error")) | result


def _carried(fields: Fields, taken: Sequence[str]) -> dict[str, Any]:
    """A field with a result's name, such as a reference `answer`, becomes `input_answer`."""
    found: dict[str, Any] = {}
    for name, value in fields.items():
        new = name
        while new in taken or new in found or (new != name and new in fields):
            new = f"input_{new}"
        found[new] = value
    found.pop(outputs.STAMP, None)  # One batch's output may be another's input.
    return found


def _opened(paths: Sequence[Path | None]) -> Iterator[_Opened]:
    with ThreadPoolExecutor(_AHEAD) as pool:
        waiting: collections.deque[_Opened] = collections.deque()
        for path in paths:
            waiting.append(pool.submit(_open, path))
            if len(waiting) > _AHEAD:
                yield waiting.popleft()
        yield from waiting


def _open(path: Path | None) -> tuple[Image, str]:
    if not (path and _is_file(path)):  # Opening a pipe would wait for ever.
        raise PhotoError(f"There is no file {path}. Check the path.")
    try:
        digest = photo_digest(storage.file_digest(path))
    except OSError as error:
        raise PhotoError(f"Cannot open {path}: {error.strerror}. Check the path.") from None
    return open_photo(path), digest


def _is_file(path: Path | None) -> bool:
    """Unlike `Path.is_file`, it takes any name, however long or odd."""
    return path is not None and os.path.isfile(path)
