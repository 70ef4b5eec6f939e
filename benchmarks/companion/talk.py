"""Has a model say its part in fixed talks, and writes and prints them.

    python benchmarks/companion/talk.py DATA OUT --model=MODEL [--split=valid] [--sets SET...]

DATA holds coco/ and image_chat/. Replies are cached as `evaluate` caches them, so a repeated
command resumes. OUT/turns.json quotes Image-Chat's people, so do not publish it.
"""

import argparse
import json
from pathlib import Path

from imagechat_jax import EvalOptions, load_model
from imagechat_jax.core import progress, storage
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.chat_records import Photo
from imagechat_jax.data.dialogues import DialogueFolder, read_dialogue_file
from imagechat_jax.scoring.subject import Subject

SETS = ("conversations", "sad", "false_premises", "true_premises", "turns")


def written_talks(data, split, sets):
    """The talks in messages/. In each the model opens, and then answers every message."""
    lines = (Path(__file__).parent / f"messages/{split}.jsonl").read_text().splitlines()
    talks = [talk for talk in map(json.loads, lines) if talk["set"] in sets]
    paths = AnnotatedFolder(str(data / "coco")).find_photos([t["photo"] for t in talks], split)
    for talk, path in zip(talks, paths, strict=True):
        if not path:
            raise SystemExit(f"{data / 'coco'} lacks the photo {talk['photo']}. Add it.")
        yield talk | {"path": str(path.absolute()), "history": []}


def people_turns(data, split):
    """Each Image-Chat turn whose photo is there, after the people's earlier turns."""
    folder = DialogueFolder(str(data / "image_chat"))
    dialogues = list(read_dialogue_file(folder.file(split)))
    paths = folder.find_photos([dialogue.photo for dialogue in dialogues], split)
    for number, (dialogue, path) in enumerate(zip(dialogues, paths, strict=True), 1):
        for turn, text in enumerate(dialogue.texts if path else ()):
            yield {
                "id": f"turns/{split}/{number}/{turn + 1}",
                "set": "turns",
                "photo": dialogue.photo,
                "path": str(path.absolute()),
                "style": dialogue.styles[turn],
                "history": list(dialogue.texts[:turn]),
                "messages": [],
                "people": text,
            }


def replies(subject, talk):
    """Returns one more reply than there are messages. A refusal is an empty one."""
    photo = Photo(talk["photo"], Path(talk["path"]), storage.file_digest(talk["path"]))
    history = list(talk["history"])
    said = [subject.reply(photo, talk["style"], history).value]
    for message in talk["messages"]:
        history += [said[-1], message]
        said.append(subject.reply(photo, talk["style"], history).value)
    return said


def run(model, data, out, split="test", sets=SETS):
    talks = list(written_talks(data, split, sets))
    talks += people_turns(data, split) if "turns" in sets else []
    subject = Subject(load_model(model), EvalOptions())
    # Photo by photo, since a served model keeps only its last few photos encoded.
    for talk in progress.bar("Talking", sorted(talks, key=lambda talk: talk["photo"])):
        talk["replies"] = replies(subject, talk)
    subject.finish()
    out.mkdir(parents=True, exist_ok=True)
    for name in {talk["set"] for talk in talks}:
        storage.write_json(out / f"{name}.json", [talk for talk in talks if talk["set"] == name])
    return talks


def show(talk):
    print(f"\n{talk['id']}, {talk['style']}. {talk.get('truth', '')}")
    messages = [" / ".join(talk["history"]), *talk["messages"]]
    for message, reply in zip(messages, talk["replies"], strict=True):
        print(f"  > {message}\n  {reply}" if message else f"  {reply}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--split", choices=("valid", "test"), default="test")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    for talk in run(**vars(parser.parse_args())):
        show(talk)
