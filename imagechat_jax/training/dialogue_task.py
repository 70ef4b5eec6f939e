"""What the tasks on dialogues share: styles, vocabulary, photos and their policy."""

import abc
import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict
from PIL import Image

from imagechat_jax.core import caches, storage
from imagechat_jax.data import corpus as corpora
from imagechat_jax.data import photo_files
from imagechat_jax.data.corpus import Corpus
from imagechat_jax.data.dialogues import Dialogue, DialogueFolder
from imagechat_jax.data.examples import Column, Examples, Lookup, Pixels
from imagechat_jax.errors import UserError
from imagechat_jax.nn.layers import PhotoEncoder
from imagechat_jax.pretrained import backbones, encoders, sentences, shapes_only
from imagechat_jax.pretrained.photo_encoders import Backbone
from imagechat_jax.pretrained.resnet import ResNet
from imagechat_jax.text.styles import STANDARD, Styles, short_name
from imagechat_jax.text.vocabulary import Tokenizer, Vocabulary
from imagechat_jax.training import inheritance
from imagechat_jax.training.sentence_inputs import SentenceInputs
from imagechat_jax.training.task import EvalOptions, Pretrained, Scores, Task, TrainedPart

_MEAN_TOKENS = 12.3  # Of an utterance in Image-Chat.
_TYPICAL_PHOTOS = 100

_log = logging.getLogger(__name__)


class Photos(NamedTuple):
    """A row of features or pixels for each of a corpus's photos, and whether it was found."""

    rows: Column
    present: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Turns:
    """Turns to be answered, with their photos if the model looks at photos."""

    corpus: Corpus
    photos: Photos | None
    paths: Sequence[Path | None] = ()  # The photos' files, for another model to look at.
    source: str = ""  # The data folder, whose train split shows what each style sounds like.

    def take(self, rows: np.ndarray) -> "Turns":
        return dataclasses.replace(self, corpus=self.corpus.take(rows))

    @property
    def found(self) -> np.ndarray:
        """Which of the corpus's photos are there, even for a model that ignores them."""
        return self.photos.present if self.photos else np.array([*map(bool, self.paths)], bool)

    @property
    def has_photo(self) -> np.ndarray:
        if self.photos is None:
            return np.zeros(len(self.corpus), bool)
        return np.append(self.photos.present, False)[self.corpus.photo]

    def inputs(self, row: int) -> tuple[Path | None, str, list[str]]:
        """Returns a turn's photo, style and history, as `Chatbot.reply` takes them."""
        corpus = self.corpus
        photo, style = corpus.photo[row], corpus.style[row]
        return (
            self.paths[photo] if photo >= 0 else None,
            corpus.styles[style] if style >= 0 else "",
            [corpus.texts[n] for n in corpus.history[row] if n >= 0],
        )

    def requested(self, options: EvalOptions) -> "Turns":
        """Returns the turns to score, shuffled and sampled as asked."""
        corpus = self.corpus
        if options.shuffle:
            if options.shuffle not in ("photo", "style", "history"):
                raise UserError(f"Cannot shuffle {options.shuffle!r}: use photo, style or history.")
            corpus = corpus.shuffled(options.shuffle)
        return dataclasses.replace(self, corpus=corpus.take(options.sample(len(corpus))))

    def without_photos(self) -> "Turns":
        assert self.photos is not None
        return Turns(self.corpus, self.photos._replace(present=np.zeros_like(self.photos.present)))

    def by_turn(self, score: Callable[[np.ndarray], Scores]) -> dict[str, Scores]:
        """Scores the rows of each turn."""
        turn = self.corpus.turn
        return {str(n): score(np.flatnonzero(turn == n)) for n in np.unique(turn)}


class DialogueTask(Task):
    """Metadata: `vocabulary`, `styles`, `trained_styles`, `backbone` and `trained_on_photos`."""

    train_corpus: Corpus | None = None  # From `prepare`, so that a run loads it once.

    added_fields = encoders.ADDED_FIELDS
    added_metadata: ClassVar = {"always_styled": False}

    @classmethod
    def splits(cls, data: ConfigDict) -> Sequence[str]:
        return DialogueFolder(data.source).splits

    @classmethod
    def for_compiling(cls, config: ConfigDict, words: int) -> Self:
        backbone = shapes_only.backbone(config.backbone.name) if config.inputs.photo else None
        encoder = "sentences" in config and shapes_only.sentence_encoder(config.sentences.name)
        metadata = {
            "vocabulary": Vocabulary.of_size(words).to_json(),
            "styles": STANDARD,
            "trained_styles": range(len(STANDARD)),
            "trained_on_photos": config.inputs.photo,
            "backbone": backbone and backbone.describe(),
            "sentences": encoder and encoder.describe(),
        }
        task = cls(config, metadata)
        task.backbone = backbone
        if encoder:
            task.sentences.encoder = encoder
        return task

    @classmethod
    def prepare(cls, config: ConfigDict, parent: TrainedPart | None = None) -> Self:
        folder = DialogueFolder(config.data.source, config.data.images)
        corpus = corpora.load(folder, "train", config.text.history_turns)
        # A parent that gives all its weights also gives the rows of its tables.
        base = parent.task if parent and config.init.weights == "all" else None
        # A subclass that changes only the loss, say, can go on from its base class's models.
        if base is not None and not (
            isinstance(base, DialogueTask) and type(base).build_module is cls.build_module
        ):
            raise UserError(
                f"config.init.model is a {base.config.task} model, and this is {config.task}. "
                "To take only its text encoder, set config.init.weights=reply_encoder."
            )
        styles = base.styles if base else Styles(STANDARD)
        styles = styles.extended(folder.listed_styles()).extended(corpus.styles)
        trained = {styles.index(name) for name in corpus.styles}
        vocabulary = cls._vocabulary(config, corpus, [styles.names[n] for n in trained])
        has_photos = config.inputs.photo and (
            any(map(photo_files.is_sound, folder.find_photos(corpus.photos, "train")))
            or (
                config.backbone.tuning == "frozen"
                and backbones.has_imported_features(config.backbone.name, corpus.photos)
            )
        )
        has_photos = bool(has_photos or (base and base.metadata["trained_on_photos"]))
        trained.update(base.metadata["trained_styles"] if base else ())
        metadata: dict[str, Any] = {
            "vocabulary": (base.vocabulary.extended(vocabulary) if base else vocabulary).to_json(),
            "styles": styles.names,
            "trained_styles": sorted(trained),
            "trained_on_photos": has_photos,
            "always_styled": bool((corpus.style >= 0).all())
            and (not base or base.metadata["always_styled"]),
            "backbone": None,
        }
        if cls._needs_backbone(config) or has_photos:
            inherited = base.metadata["backbone"] if base else None
            metadata["backbone"] = encoders.record_for(config.backbone, backbones.load, inherited)
        elif config.inputs.photo:
            if config.data.missing_photos != "mask":
                raise UserError(
                    f"None of the training photos is in {folder.path}. Fetch them, name their "
                    "folder in config.data.images, or set config.data.missing_photos=mask."
                )
            _log.warning(
                "None of the %s training photos was found, so this model will ignore photos.",
                f"{len(corpus.photos):,}",
            )
        if "sentences" in config:
            inherited = base.metadata.get("sentences") if base else None
            metadata["sentences"] = encoders.record_for(
                config.sentences, sentences.open_encoder, inherited
            )
        if base:
            for name in ("backbone", "sentences"):
                inheritance.check_encoder(name, base.metadata.get(name), metadata.get(name))
        task = cls(config, metadata)
        task.train_corpus = corpus
        if not (task.backbone or config.inputs.style or config.inputs.history):
            raise UserError("The model has no input. Turn on one of config.inputs, or add photos.")
        return task

    @classmethod
    def _vocabulary(cls, config: ConfigDict, corpus: Corpus, styles: Sequence[str]) -> Vocabulary:
        text = config.text
        tokenizer = Tokenizer(text.pattern, text.lowercase, text.prefix)
        return Vocabulary.build(tokenizer, corpus.replies(), text.min_count, always=styles)

    @classmethod
    def _needs_backbone(cls, config: ConfigDict) -> bool:
        """Whether the model reads photos even if it had none to train on."""
        return False

    @abc.abstractmethod
    def examples_for(self, turns: Turns, replies: bool = True) -> Examples:
        """Returns the model's columns: those of the contexts, and with `replies` the targets."""

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.from_json(self.metadata["vocabulary"])

    @functools.cached_property
    def styles(self) -> Styles:
        return Styles(self.metadata["styles"])

    @functools.cached_property
    def backbone(self) -> Backbone | None:
        return backbones.reopen(self.metadata["backbone"]) if self.metadata["backbone"] else None

    @functools.cached_property
    def sentences(self) -> SentenceInputs:
        """For a config that names a sentence encoder."""
        return SentenceInputs(self.config, self.metadata["sentences"])

    def examples(self, split: str, data: ConfigDict) -> Examples | None:
        turns = self.turns(split, data)
        if turns is None:
            return None
        key = storage.digest(turns.corpus.key, np.flatnonzero(turns.has_photo).tolist())
        used, found = [n for n in np.unique(turns.corpus.photo) if n >= 0], turns.found
        paths = [turns.paths[n] if found[n] else None for n in used]
        return dataclasses.replace(
            self.examples_for(turns),
            key=key,
            photo_ids=[turns.corpus.photos[n] for n in used],
            photo_contents=photo_files.digests(paths),
            sees_photos=turns.photos is not None,
            info=turns,
        )

    def turns(self, split: str, data: ConfigDict) -> Turns | None:
        folder = DialogueFolder(data.source, data.images)
        if split not in folder.splits:
            return None
        loaded = self.train_corpus if split == "train" and data == self.config.data else None
        corpus = loaded or corpora.load(folder, split, self.config.text.history_turns)
        trained = set(self.metadata["trained_styles"])
        unknown = [name for name in corpus.styles if self.styles.find(name) not in trained]
        if unknown and self.config.inputs.style:
            message = "The model saw no example of %d of the styles in %s, such as %s."
            _log.warning(message, len(unknown), split, ", ".join(unknown[:5]))
        turns = self.with_photo_features(corpus, folder.find_photos(corpus.photos, split))
        if self.backbone is None and self.config.inputs.photo and any(turns.paths):
            _log.warning("This model was trained without photos, so it ignores those in %s.", split)
        turns = dataclasses.replace(turns, source=data.source)
        return apply_policy(turns, data.missing_photos, f"{split} photos in {folder.path}")

    def with_photo_features(self, corpus: Corpus, paths: Sequence[Path | None]) -> Turns:
        """Returns the turns with this model's view of their photos."""
        if self.backbone and not self._tunes_backbone:
            photos = Photos(*backbones.photo_features(self.backbone, corpus.photos, paths))
            return Turns(corpus, photos, paths)
        present = np.array([*map(bool, photo_files.sound_digests(paths))], bool)
        paths = [path if ok else None for path, ok in zip(paths, present, strict=True)]
        if self.backbone is None:
            return Turns(corpus, None, paths)
        return Turns(corpus, Photos(Pixels(paths, self.backbone.view), present), paths)

    def one_turn(self, photos: Photos | None, style: str, history: Sequence[str]) -> Turns:
        """Returns the next turn of a conversation, for a photo from `encode_photo`."""
        said = history[-self.config.text.history_turns :]
        styles = (style,) * (len(said) + 1)
        dialogue = Dialogue("photo", styles, (*said, ""), first_target=len(said))
        return Turns(corpora.from_dialogues([dialogue], self.config.text.history_turns), photos)

    def encode_photo(self, image: Image.Image | None) -> Photos | None:
        """Returns what the model takes from one photo, or from none."""
        if self.backbone is None:
            return None
        if image is None:
            return Photos(self._blank_photos(1), np.array([False]))
        if self._tunes_backbone:
            return Photos(self.backbone.view.pixels(image)[None], np.array([True]))
        return Photos(self.backbone([image])["pooled"], np.array([True]))

    def requested(self, examples: Examples, options: EvalOptions) -> Turns:
        """Returns the turns to score, shuffled and sampled as asked."""
        return examples.info.requested(options)

    def tokens(self, texts: Sequence[str], key: str = "") -> np.ndarray:
        """Returns the texts' ids [U, T], from the cache if they have a key."""
        length = self.config.text.max_tokens
        encode = functools.partial(self.vocabulary.encode, texts, length)
        if not key:
            return encode()
        key = storage.digest(key, self.metadata["vocabulary"], length, len(texts))
        return caches.array("tokens", key, encode)

    def style_ids(self, corpus: Corpus) -> np.ndarray:
        """Returns [N]: 1 + the style's place in `styles`, or 0 for none or an untrained one."""
        trained = set(self.metadata["trained_styles"])
        found = (self.styles.find(name) for name in corpus.styles)
        ids = [n + 1 if n is not None and n in trained else 0 for n in found]
        return np.array([*ids, 0], np.int32)[corpus.style]

    def style_texts(self, corpus: Corpus) -> list[str]:
        """Returns the corpus's styles as words, each spelled as in the model's list."""
        found = ((name, self.styles.find(name)) for name in corpus.styles)
        names = [name if n is None else self.styles.names[n] for name, n in found]
        return names if self.config.text.pattern == "parlai" else list(map(short_name, names))

    def photo_columns(self, turns: Turns) -> dict[str, Column]:
        if turns.photos is None:
            return {}
        rows = turns.photos.rows if len(turns.photos.rows) else self._blank_photos(1)
        return {"photo": Lookup(rows, turns.corpus.photo), "has_photo": turns.has_photo}

    def photo_encoder(self, width: int, layers: int, dropout: float) -> PhotoEncoder | None:
        if not self.metadata["trained_on_photos"]:
            return None
        tuned = self.pretrained().get("photo_encoder/backbone")
        batch_norm, dtype = self.config.model.photo_batch_norm, self.config.train.dtype
        network = tuned.module if tuned else None
        learns_statistics = isinstance(network, ResNet) and self.config.backbone.tuning == "full"
        return PhotoEncoder(width, layers, dropout, batch_norm, network, dtype, learns_statistics)

    def blank_batch(self, size: int) -> dict[str, np.ndarray]:
        rows = np.zeros(size, int)
        columns = self.examples_for(self.one_turn(self.encode_photo(None), "", ())).columns
        return {"mask": np.ones(size, bool), **{name: c[rows] for name, c in columns.items()}}

    def typical_batch(self, size: int, mesh: Mesh, replies: bool = True) -> dict[str, np.ndarray]:
        examples = self.typical_examples(max(3 * size, 3000), replies)
        rows = np.random.RandomState(0).permutation(len(examples))[:size]
        return examples.host_batch(rows, size, mesh)

    def typical_examples(self, count: int, replies: bool = True) -> Examples:
        """Returns texts with Image-Chat's lengths, on which packing depends, and Zipf's words."""
        random, text = np.random.RandomState(0), self.config.text
        lengths = random.gamma(4, _MEAN_TOKENS / 4, (math.ceil(count / 3), 3)).round().astype(int)
        lengths[0] = text.max_tokens

        def words(length: int) -> str:
            ranks = len(self.vocabulary) ** random.random(length)
            return " ".join(map(str, ranks.astype(int)))

        dialogues = (
            Dialogue(f"photo {number % _TYPICAL_PHOTOS}", STANDARD[:3], tuple(map(words, row)))
            for number, row in enumerate(lengths.clip(1))
        )
        corpus = corpora.from_dialogues(dialogues, text.history_turns)
        photos = None
        if self.backbone:
            blank = self._blank_photos(len(corpus.photos))
            rows = random.uniform(0, 256 if self._tunes_backbone else 1, blank.shape)
            photos = Photos(rows.astype(blank.dtype), np.ones(len(rows), bool))
        return self.examples_for(Turns(corpus, photos), replies)

    def pretrained(self) -> dict[str, Pretrained]:
        if not (self._tunes_backbone and self.backbone):
            return {}
        network = Pretrained.of(*self.backbone.network, self.config.backbone)
        return {"photo_encoder/backbone": network}

    @property
    def _tunes_backbone(self) -> bool:
        return self.metadata["trained_on_photos"] and self.config.backbone.tuning != "frozen"

    def _blank_photos(self, count: int) -> np.ndarray:
        described = self.metadata["backbone"]
        if self._tunes_backbone:
            return np.zeros((count, *[described["identity"]["size"]] * 2, 3), np.uint8)
        return np.zeros((count, described["shapes"]["pooled"][0]), np.float32)


def missing_photos(turns: Turns) -> int:
    """Counts the photos that the data names but lacks."""
    return int((~turns.found).sum())


def apply_policy(turns: Turns, policy: str, what: str) -> Turns:
    """Applies `missing_photos`. A model that ignores photos skips the same turns, to compare."""
    if turns.photos is None and policy == "mask":
        return turns
    corpus = turns.corpus
    is_missing = ~np.append(turns.found, True)[corpus.photo]
    needed = policy == "skip" and bool(is_missing.all())  # A masked turn still has its text.
    affected = f" in {is_missing.sum():,} turns"
    stay = photo_files.kept(corpus.photos, turns.found, policy, what, needed, affected)
    return turns if stay.all() else turns.take(np.append(stay, True)[corpus.photo])
