"""Our side of each row. A row returns its work, and the job that gives the peer the same."""

import copy
import dataclasses
import functools
import itertools
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import flops
import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
import timing

from imagechat_jax import decoding, registry
from imagechat_jax.core import configs, manifest, sharding, storage
from imagechat_jax.core.sections import changed
from imagechat_jax.data.examples import BatchSchedule, sharded_batches
from imagechat_jax.data.replies import Candidate
from imagechat_jax.parlai import weights as parlai_weights
from imagechat_jax.pretrained import backbones, extraction, smolvlm_files
from imagechat_jax.pretrained.smolvlm_inputs import Message
from imagechat_jax.systems.retrieval.index import Index
from imagechat_jax.systems.vlm import photo_tokens
from imagechat_jax.systems.vlm import rows as vlm_rows
from imagechat_jax.systems.vlm.engine import Engine
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.text.vocabulary import Vocabulary
from imagechat_jax.training import step as steps
from imagechat_jax.training.dialogue_task import Photos, Turns
from imagechat_jax.training.prediction import predict

PHOTO_WIDTH, WORDS, CHECKED_TURNS = 2048, 46_371, 4
BEAM_CONTEXTS, BEAM_STEPS = 32, 20
RESNET, PHOTO_COUNT = "microsoft/resnet-50", 48
INDEX_SHAPE, QUERIES, HELD_OUT = (356_000, 500), 10, 510
SMOLVLM, DECODING_STEPS = "HuggingFaceTB/SmolVLM-500M-Instruct", 32


def _note_compiling(event, start, end, **_):
    if event.startswith("/jax/core/compile/"):
        timing.compiling.append((start, end))


jax.monitoring.register_event_time_span_listener(_note_compiling)


@dataclasses.dataclass(frozen=True)
class Work:
    run: Callable[[int], object]  # Takes the call's number.
    items: float  # In one timed call.
    job: dict
    # Given the peer's outputs and its folder after the last call, says how far ours are off.
    gap: Callable[[list, Path], float] | None = None
    tolerance: float = 1e-2
    arrays: dict = dataclasses.field(default_factory=dict)  # Saved in that folder beforehand.
    flops: list[float] | None = None  # Of each timed call, in the training rows.
    dtype: str = "float32"  # Of the products that `flops` counts.


def _largest_gap(found):
    """Compares the outputs that the calls will have added to `found`."""
    return lambda theirs, _: np.abs(np.subtract(found, theirs[: len(found)])).max()


def matrix(size, dtype):
    """A square product on each device, with its FLOP as the items. Constants would run faster."""
    mesh, random = sharding.make_mesh(), np.random.default_rng(0)
    square = random.standard_normal((size, size), np.float32).astype(jnp.dtype(dtype))
    left = jax.device_put(np.tile(square, (mesh.size, 1)), sharding.by_rows(mesh))
    right = jax.device_put(square, sharding.replicated(mesh))
    # A CPU has bfloat16 instructions only for products that sum in float32.
    sums = jnp.float32 if jax.default_backend() == "cpu" else None
    product = jax.jit(functools.partial(jnp.matmul, preferred_element_type=sums))
    return Work(lambda _: product(left, right).block_until_ready(), 2 * size**3 * mesh.size, {})


def paper_task(name, source, dtype="float32"):
    """Returns a task that takes photo features, but has no backbone to make them.

    Made-up words bring a sample's vocabulary up to the size of the paper's.
    """
    changes = {"data.source": str(source), "train.dtype": dtype, "inputs.photo": False}
    config = changed(configs.load(f"{name}:paper"), changes)
    prepared = registry.lookup("task", name).prepare(config, None)
    known = prepared.vocabulary
    extra = [f"unseen{number}" for number in range(WORDS - len(known))]
    full = Vocabulary(known.tokenizer, (*known.words, *extra), (*known.counts, *[1] * len(extra)))
    metadata = {**prepared.metadata, "vocabulary": full.to_json(), "trained_on_photos": True}
    return type(prepared)(config, metadata)


def training_turns(task):
    """Every dialogue gets random photo features."""
    corpus = task.turns("train", task.config.data).corpus
    features = np.random.default_rng(0).random((len(corpus.photos), PHOTO_WIDTH), np.float32)
    return Turns(corpus, Photos(features, np.ones(len(features), bool)))


def random_variables(task, examples):
    """Their values do not change the time taken, and this way nothing is compiled."""
    batch = examples.host_batch(np.arange(2), 2, sharding.make_mesh())
    random = np.random.default_rng(0)

    def draw(path, leaf):
        return random.normal(path[-1].key in ("scale", "var"), 0.03, leaf.shape).astype(leaf.dtype)

    return jax.tree.map_with_path(draw, jax.eval_shape(task.module.init, jax.random.key(0), batch))


def _for_parlai(task, turns, rows):
    """Returns the fields of a `Work` that give ParlAI these batches."""
    corpus = turns.corpus
    photos = np.unique(corpus.photo[np.concatenate(rows)])

    def turn(row):
        return {
            "photo": int(np.searchsorted(photos, corpus.photo[row])),
            "style": corpus.styles[corpus.style[row]] if corpus.style[row] >= 0 else "",
            "history": [corpus.texts[n] for n in corpus.history[row] if n >= 0],
            "reply": corpus.texts[corpus.reply[row]],
        }

    job = {
        "config": task.config.to_dict(),
        "words": task.vocabulary.words,
        "styles": task.styles.names,
        "checked": CHECKED_TURNS,
        "batches": [[turn(row) for row in batch] for batch in rows],
    }
    return {"job": job, "arrays": {"photos": turns.photos.rows[photos]}}


def _parlai_variables(task, convert, folder):
    """Returns the weights that ParlAI started from, as ours."""
    weights = parlai_weights.Weights(dict(np.load(folder / "weights.npz")))
    config = changed(task.config, {"inputs.photo": True})
    variables = convert(weights, config, np.arange(len(task.vocabulary)))
    weights.check_all_read()
    return variables


def _lengths(examples, rows, *columns):
    return [np.count_nonzero(examples.columns[name][rows], axis=1) for name in columns]


def _calls(arguments, repeats, on_cpu):
    """Returns each call's training steps. The warm-up has one."""
    count = arguments.steps or on_cpu * (1 if jax.default_backend() == "cpu" else 25)
    return [range(1), *(range(1 + n * count, 1 + (n + 1) * count) for n in range(repeats))]


def _stepper(task, variables, examples, plan, calls):
    """Returns a function that trains for a call's steps as `train` does, and gives the last loss.

    Each call has a loader of its own, which cannot read ahead while another side has its turn.
    """
    mesh, optimizer = sharding.make_mesh(), steps.make_optimizer(task, plan.steps)
    state = jax.jit(steps.new_state, static_argnums=1)(variables, optimizer)
    placed = sharding.for_state(state, mesh, fully_sharded=False)
    state, step = jax.device_put(state, placed), steps.make_step(task, optimizer, placed, mesh)
    frozen = sharding.on_all_devices(task.frozen_params())

    def work(number):
        nonlocal state
        stretch, metrics = dataclasses.replace(plan, steps=calls[number].stop), None
        for batch in sharded_batches(examples, stretch, calls[number].start, mesh):
            earlier, (state, metrics) = metrics, step(state, frozen, batch)
            jax.block_until_ready(earlier)  # Keeps the queue one step long.
        jax.block_until_ready(state)
        assert np.isfinite(metrics["loss"])
        return float(metrics["loss"])

    return work


def _training(task, calls, count_flops, outputs):
    """`outputs` gives a few turns' scores or losses, from ParlAI's weights and without dropout."""
    turns = training_turns(task)
    examples = task.examples_for(turns)
    plan = BatchSchedule.of(task.config, len(examples))
    # An epoch's last batch is short.
    plan = dataclasses.replace(plan, examples=plan.examples - plan.examples % plan.batch_size)
    rows = [plan.rows(step) for step in range(calls[-1].stop)]

    def gap(_, folder):
        theirs = np.load(folder / "outputs.npy")
        ours = outputs(turns.take(rows[0][:CHECKED_TURNS]), folder)
        return np.abs(ours - theirs).max() / np.abs(theirs).max()

    shared = _for_parlai(task, turns, rows)
    shared["job"]["calls"] = list(map(list, calls))
    return Work(
        _stepper(task, random_variables(task, examples), examples, plan, calls),
        plan.batch_size * len(calls[1]),
        **shared,
        gap=gap,
        tolerance=1e-4,
        flops=[sum(count_flops(examples, rows[step]) for step in call) for call in calls[1:]],
        dtype=task.config.train.dtype,
    )


def retrieval(arguments, repeats, dtype="float32"):
    task = paper_task("retrieval", arguments.data, dtype)

    def count(examples, rows):
        lengths = _lengths(examples, rows, "history", "reply")
        return flops.retrieval_step(task.config.model, *lengths, PHOTO_WIDTH)

    def scores(turns, folder):
        variables = _parlai_variables(task, parlai_weights.retriever, folder)
        contexts, replies = predict(task.apply, variables, task.examples_for(turns))
        return contexts @ replies.T

    return _training(task, _calls(arguments, repeats, on_cpu=2), count, scores)


def generative(arguments, repeats, dtype="float32"):
    task = paper_task("generative", arguments.data, dtype)

    def count(examples, rows):
        lengths = _lengths(examples, rows, "source", "target")
        return flops.generative_step(task.config.model, len(task.vocabulary), *lengths)

    def reply_losses(turns, folder):
        variables = _parlai_variables(task, parlai_weights.generator, folder)
        return predict(task._reply_losses, variables, task.examples_for(turns))[0]

    return _training(task, _calls(arguments, repeats, on_cpu=4), count, reply_losses)


def beam(arguments, repeats, dtype="float32"):
    """The end token is banned until the last step, so both sides take the same steps."""
    task = paper_task("generative", arguments.data, dtype)
    turns = training_turns(task)
    examples = task.examples_for(turns)
    variables = jax.device_put(random_variables(task, examples))
    search = task.search({"max_length": BEAM_STEPS, "min_length": BEAM_STEPS - 1})
    plan = BatchSchedule(len(examples), BEAM_CONTEXTS, 1 + repeats, seed=0)
    rows = [plan.rows(number) for number in range(plan.steps)]

    def work(number):
        task.generate(variables, turns.take(rows[number]), search)

    def differing(theirs, folder):
        """The share of the first batch's replies that differ, given ParlAI's weights."""
        variables = _parlai_variables(task, parlai_weights.generator, folder)
        found = task.generate(variables, turns.take(rows[0]), search)
        pairs = zip(found, theirs[0], strict=True)
        return np.mean([ours[0] != task.vocabulary.decode(ids) for ours, ids in pairs])

    shared = _for_parlai(task, turns, rows)
    shared["job"]["search"] = dataclasses.asdict(search.options)
    # Rounding may decide a near tie in one of them.
    return Work(work, BEAM_CONTEXTS, **shared, gap=differing, tolerance=1 / BEAM_CONTEXTS)


def photo_paths(arguments):
    folder = arguments.photos or arguments.data / "yfcc_images"
    if not (paths := sorted(folder.glob("*.jpg"))[:PHOTO_COUNT]):
        raise SystemExit(f"{folder} holds no .jpg file. Name a folder that does with --photos.")
    return paths


def resnet(arguments, repeats):
    """From the files to the cached array: hashing, decoding, resizing, the network and saving."""
    paths, backbone, found = photo_paths(arguments), backbones.load(RESNET), []

    def work(_):
        with (
            tempfile.TemporaryDirectory() as empty,
            mock.patch.dict(os.environ, {storage.CACHE_VARIABLE: empty}),
        ):
            found.append(np.array(extraction.extract(backbone, paths).arrays["pooled"]))

    job = {"name": RESNET, "paths": list(map(str, paths))}
    return Work(work, len(paths), job, _largest_gap(found))


def reply_vectors(query_count):
    """Returns an index's vectors and some queries, both made from the starter's real vectors.

    Each reply blends two real ones, so that it has close neighbours. Queries are held out.
    """
    path, (count, width) = manifest.STARTERS / "retrieval" / manifest.INDEX, INDEX_SHAPE
    random = np.random.default_rng(0)
    real = Index.from_arrays(safetensors.numpy.load_file(path), path).vectors[:, :width]
    queries, real = np.split(random.permutation(real), [HELD_OUT])
    vectors = np.empty(INDEX_SHAPE, np.float32)
    for block in np.array_split(vectors, count // 1000):
        first, second = real[random.integers(len(real), size=(2, len(block)))]
        block[:] = first + random.uniform(0.2, 0.8, (len(block), 1)) * (second - first)
    return vectors, np.resize(queries, (query_count, width))


def search(arguments, repeats):
    """One query at a time, as in a conversation."""
    vectors, queries = reply_vectors((1 + repeats) * QUERIES)
    queries = queries.reshape(1 + repeats, QUERIES, -1)
    index, found = Index([Candidate("")] * len(vectors), vectors, model_checksum=""), []

    def work(number):
        found.append([list(itertools.islice(index.search(q, 2), 10)) for q in queries[number]])

    def missed(theirs, _):
        """The share of the exact results that ours lack."""
        pairs = zip(np.concatenate(found), np.concatenate(theirs), strict=True)
        return 1 - np.mean([np.isin(exact, ours) for ours, exact in pairs])

    return Work(work, QUERIES, {}, missed, arrays={"vectors": vectors, "queries": queries})


def tile(arguments, repeats):
    """From the file to the decoder's inputs. Each call has another photo."""
    engine, found = Engine(arguments.vlm, "float32"), []
    paths = np.resize(list(map(str, photo_paths(arguments))), 1 + repeats).tolist()

    def work(number):
        found.append(engine.see(paths[number]).tokens)

    return Work(work, 1, {"source": arguments.vlm, "paths": paths}, _largest_gap(found))


def decode(arguments, repeats, precision="float32"):
    """Greedy steps after a prompt with one photo, which is in the KV cache already."""
    engine, cache, found = Engine(arguments.vlm, precision), KVCache(), []
    photo = engine.see(photo_paths(arguments)[0])
    prompt = engine.tokenizer.prompt([Message("user", [photo, "Describe this photo in detail."])])
    options = decoding.Options(
        "greedy", max_length=DECODING_STEPS, min_length=DECODING_STEPS - 1, block_ngram=0
    )

    def work(number):
        found.append(engine.reply(prompt, options, cache=copy.copy(cache) if number else cache).ids)

    job = {
        "source": arguments.vlm,
        "ids": prompt.ids.tolist(),
        "photo": photo.tokens.tolist(),
        "steps": DECODING_STEPS,
        "banned": [engine.tokenizer.end, *engine.tokenizer.unspoken],
        "sizes": dataclasses.asdict(engine.config.decoder),
    }
    return Work(work, DECODING_STEPS, job, _largest_gap(found))


def decode_int8(arguments, repeats):
    return dataclasses.replace(decode(arguments, repeats, "int8"), gap=None)


def _rows_and_talks(task, photo):
    """Returns the test dialogues that have photos as training rows, and each row's conversations.

    Every photo has the same tokens, which does not change the work and spares encoding them.
    """

    def cached(_, paths):
        return np.tile(photo, (len(paths), 1, 1)), None

    with (
        mock.patch.object(photo_tokens, "cached", cached),
        mock.patch.object(vlm_rows, "pack", wraps=vlm_rows.pack) as pack,
    ):
        examples = task.examples("test", task.config.data)
    talks, length, *_ = pack.call_args.args
    trees = vlm_rows._filled(list(vlm_rows._trees(talks, length)), length)
    return examples, [[talk for talk, _ in tree] for tree in trees]


def lora(arguments, repeats):
    """`vlm:small`. Both sides are credited with each conversation's tokens, and no padding."""
    calls = _calls(arguments, repeats, on_cpu=1)
    changes = {"data.source": str(arguments.data), "data.missing_photos": "skip"}
    changes |= {"model.base": arguments.vlm, "train.steps": calls[-1].stop}
    task = registry.lookup("task", "vlm").prepare(changed(configs.load("vlm:small"), changes))
    sizes, train = task.sizes, task.config.train
    photo = Engine(task.source, "float32").see(photo_paths(arguments)[0]).tokens.astype(np.float16)
    examples, talks_of = _rows_and_talks(task, photo)
    plan = BatchSchedule.of(task.config, len(examples))
    batches = [[t for row in plan.rows(n) for t in talks_of[row]] for n in range(plan.steps)]
    counts = [sum(len(talk.ids) for talk in talks) for talks in batches]
    assert counts == [examples.columns["reads"][plan.rows(n)].sum() for n in range(plan.steps)]
    computed = np.count_nonzero(examples.columns["ends"]) / examples.info.tokens
    print(f"Sharing a photo leaves {computed:.0%} of the tokens to compute.", file=sys.stderr)

    variables = task.initial_variables(jax.random.key(0))
    adapter, terms = smolvlm_files.to_peft(sizes, variables["params"]["decoder"]["lora"], task.lora)
    step, first_loss = _stepper(task, variables, examples, plan, calls), []

    def work(number):
        loss = step(number)
        if not number:  # Later losses depend on each side's random start.
            first_loss.append(loss)

    def described(talk):
        ids = np.where(talk.ids < 0, sizes.image_token_id, talk.ids)
        return {"ids": ids.tolist(), "is_target": talk.is_target.tolist()}

    job = {
        "source": arguments.vlm,
        "dtype": jnp.dtype(task.module.dtype).name,
        "adapter": adapter,
        "parameters": sum(term.size for term in terms.values()),
        "learning_rate": train.learning_rate,
        "clip_norm": train.clip_norm,
        "photo": photo.tolist(),
        "steps": [list(map(described, talks)) for talks in batches],
        "calls": list(map(list, calls)),
    }

    def count(call):
        rows = np.concatenate([plan.rows(number) for number in call])
        tokens, targets = _lengths(examples, rows, "ends", "weights")
        return flops.lora_step(sizes.decoder, task.lora, tokens.sum(), targets.sum())

    items, each = sum(counts[1:]) / repeats, list(map(count, calls[1:]))
    return Work(work, items, job, _largest_gap(first_loss), 0.05, flops=each, dtype=job["dtype"])
