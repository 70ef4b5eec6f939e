"""Usage: imagechat profile FILE [--add=WORDS]... [--forget=WORDS]...

Shows what a profile holds of your interests, and edits it. The file is plain JSON.
"""

from collections.abc import Sequence

from absl import flags

from imagechat_jax.cli import common
from imagechat_jax.conversation.profile import Profile
from imagechat_jax.core import storage
from imagechat_jax.errors import UserError


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    flags.DEFINE_multi_string("add", [], "An interest, in words. It starts a new file too.", values)
    flags.DEFINE_multi_string("forget", [], "An interest or an answer to drop.", values)


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    (path,) = common.positional(arguments, "FILE")
    is_new = values.add and not storage.user_path(path).exists()
    profile = Profile() if is_new else Profile.load(path)
    for topic in values.forget:
        profile = forgotten(profile, topic)
    for interest in values.add:
        profile = profile.add(interest)
    if values.add or values.forget:
        profile.save(path)
    choices = [{"question": c.question, "answer": c.answer} for c in profile.choices]
    return common.Output({"interests": profile.interests, "choices": choices}, described(profile))


def forgotten(profile: Profile, topic: str) -> Profile:
    """Refuses a topic that is not there, or its owner would believe that it had gone."""
    if (shorter := profile.forget(topic)) == profile:
        held = ", ".join(profile.topics[:20]) or "nothing"
        raise UserError(f"The profile does not hold {topic!r}. It holds: {held}.")
    return shorter


def described(profile: Profile) -> str:
    answers = [f"{choice.answer} ({choice.question})" for choice in profile.choices]
    lines = []
    for title, entries in (("Interests:", profile.interests), ("Answers:", answers)):
        lines += [title, *(f"  {entry}" for entry in entries)] if entries else []
    return "\n".join(lines) or "The profile is empty."
