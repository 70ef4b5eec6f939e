"""The kinds of study. Each is a row of one table."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

from imagechat_jax.errors import UserError
from imagechat_jax.studies import analyses, layouts, sources, training_files
from imagechat_jax.studies.items import ItemBuilder
from imagechat_jax.studies.layouts import scale, yes_or_no
from imagechat_jax.studies.plan import StudyPlan


@dataclasses.dataclass(frozen=True)
class Kind:
    title: str  # Raters see this and the instruction.
    instruction: str
    items: Callable[[ItemBuilder, str], Iterator[layouts.Item]]
    layout: layouts.Layout
    analyse: analyses.Analysis = analyses.collected
    write: training_files.Writer | None = None  # A kind that has one is a collection.
    source: Callable[[StudyPlan], sources.StudyData] = sources.of_photos
    takes: tuple[str, ...] = ("model", "predictions", "raters")  # Of the optional settings.
    starter: str = ""  # The model, if no system is given.
    baselines: tuple[str, ...] = ()  # Those that `--baselines` may name.
    control: str = ""  # The baseline that is used if none is asked for.
    raters: int = 1  # For each item.
    in_turns: bool = False  # Whether different people take an item's screens in turn.
    photos_each: int = 0  # If set, an item is this many photos, and a rater takes one item.


_REPLY_SETTINGS = ("model", "predictions", "raters", "turns")
_BEST = "1 is the worst, and 5 the best."
_REFLECTS = "1 is not at all, and 5 very well."

KINDS = {
    "engagingness": Kind(
        "Pick the more engaging reply",
        "Two people are chatting about a photo. Read what has been said, and pick the next reply "
        "that you find more engaging: the one that would make you want to keep talking.",
        ItemBuilder.pairs,
        layouts.pair,
        analyses.pairwise,
        source=sources.of_dialogues,
        takes=_REPLY_SETTINGS,
        starter="starter:retrieval",
    ),
    "fit": Kind(
        "Does the reply fit?",
        "Two people are chatting about a photo, each in a style. A style describes the speaker, "
        "not the photo. Read the next reply, and say whether it clearly fits.",
        ItemBuilder.single_replies,
        layouts.rating(
            yes_or_no("photo", "Does it fit the photo?"),
            yes_or_no("style", "Does it fit the speaker's style?"),
        ),
        analyses.shares,
        source=sources.of_dialogues,
        takes=_REPLY_SETTINGS,
    ),
    "igc": Kind(
        "Rate the replies",
        "Two people are chatting about a photo. Read what has been said, and rate each possible "
        "next reply on its own.",
        ItemBuilder.styled_replies,
        layouts.rating(scale("quality", "How good a reply is it?", 3, "1 is poor, and 3 good.")),
        analyses.scales,
        source=sources.of_dialogues,
        takes=("model", "predictions", "raters", "styles"),
        starter="starter:retrieval",
    ),
    "diane": Kind(
        "Rate the stories",
        f"Each story is about the photo. Rate it in five ways. {_BEST}",
        ItemBuilder.narratives,
        layouts.rating(
            scale("diversity", "Diversity", 5, "Does it cover many things, in varied words?"),
            scale("interestingness", "Interestingness", 5, "Does it hold your attention?"),
            scale("accuracy", "Accuracy", 5, "Is it true to the photo, or at least plausible?"),
            scale("naturalness", "Naturalness", 5, "Does it read as if a person wrote it?"),
            scale("expressivity", "Expressivity", 5, "Do its sentences vary in form and tone?"),
        ),
        analyses.scales,
        starter="starter:narrative",
        baselines=("captions", "stories", "narratives"),
        raters=2,
    ),
    "questions": Kind(
        "One answer, or several?",
        "Read the question about the photo. Say whether people could fairly answer it in "
        "different ways, or whether it has just one answer.",
        ItemBuilder.single_questions,
        layouts.rating(yes_or_no("several answers", "Could it be answered in several ways?")),
        analyses.shares,
        starter="starter:narrative",
        baselines=("vqg_only",),
        control="vqg_only",
    ),
    "same_photo": Kind(
        "Does the story follow your answer?",
        "First pick the answer that you like. Then rate how well each story about the photo "
        "reflects it.",
        ItemBuilder.reflections,
        layouts.choice_then_rating(
            scale("reflection", "How well does it reflect your answer?", 5, _REFLECTS)
        ),
        analyses.scales,
        starter="starter:narrative",
        baselines=("no_choice", "no_question"),
        control="no_choice",
        raters=3,
    ),
    "new_photo": Kind(
        "Does the story follow your interest?",
        "First pick the answer that you like. Then you will see another photo. Rate how well each "
        "story about it reflects the interest that your answer showed.",
        functools.partial(ItemBuilder.reflections, on_new_photo=True),
        layouts.choice_then_rating(
            scale("reflection", "How well does it reflect your interest?", 5, _REFLECTS)
        ),
        analyses.scales,
        starter="starter:narrative",
        baselines=("no_choice", "no_question", "random_match"),
        control="no_choice",
        raters=3,
    ),
    "dialogues": Kind(
        "Chat about a photo",
        "Write the next turn of a chat about the photo, in the given style. The style describes "
        "you, not the photo. Be engaging, and give the other person something to reply to.",
        ItemBuilder.openings,
        layouts.next_turn,
        write=training_files.dialogues,
        takes=("styles", "turns"),
        in_turns=True,
    ),
    "choices": Kind(
        "What catches your eye?",
        "Each question has more than one fair answer. Pick the one that interests you most, or "
        "write your own.",
        ItemBuilder.offers,
        layouts.next_choice,
        write=training_files.choices,
        starter="starter:narrative",
        raters=3,
        photos_each=10,
    ),
    "answers": Kind(
        "Answer questions about a photo",
        "Answer each question in a word or two. If the photo does not tell, use your imagination, "
        "but give an answer that most people might also think of.",
        ItemBuilder.natural_questions,
        layouts.questions,
        write=training_files.answers,
    ),
    "narratives": Kind(
        "Tell a photo's story",
        "Write a short story about the photo. Besides the main event, it may hold details, "
        "feelings, guesses and things that you imagine, as long as they suit the photo.",
        ItemBuilder.photos,
        layouts.story,
        write=training_files.narratives,
        takes=("raters",),
    ),
}


def find(name: str) -> Kind:
    if name not in KINDS:
        raise UserError(f"There is no kind of study {name!r}. Choose from {', '.join(KINDS)}.")
    return KINDS[name]
