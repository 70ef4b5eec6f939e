"""Our side of each row. A row returns its work, and the job that gives the peer the same."""

import copy
import dataclasses
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from unittest import mock

import flops
import jax
import jax.numpy as jnp
import numpy as np
import timing

from imagechat_jax import decoding, registry
from imagechat_jax.core import configs, sharding, storage
from imagechat_jax.core.sections import changed
from imagechat_jax.data.examples import BatchSchedule, sharded_batches
from imagechat_jax.data.replies import Candidate
from imagechat_jax.pretrained import backbones, extraction, smolvlm_files
from imagechat_jax.pretrained.smolvlm_inputs import Message
from imagechat_jax.systems.retrieval.index import Index
from imagechat_jax.systems.vlm import photo_tokens
from imagechat_jax.systems.vlm import rows as vlm_rows
from imagechat_jax.systems.vlm.engine import Engine
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.training import step as steps
from imagechat_jax.training.dialogue_task import Photos, Turns

PHOTO_WIDTH = 2048
BEAM_CONTEXTS, BEAM_STEPS = 32, 20
RESNET, PHOTO_COUNT = "microsoft/resnet-50", 48
INDEX_SHAPE = (356_000, 500)
SMOLVLM, DECODING_STEPS = "HuggingFaceTB/SmolVLM-500M-Instruct", 32


def _note_compiling(event, start, end, **_):
    if event.startswith("/jax/core/compile/"):
        timing.compiling.append((start, end))


jax.monitoring.register_event_time_span_listener(_note_compiling)


@dataclasses.dataclass(frozen=True)
class Work:
    run: Callable[[int], object]  # Takes the call's number.
    items: int  # In one call.
    flops: float | None  # Of the median call, in rows that have a bfloat16 form.
    job: dict
    outputs: Sequence = ()  # The first calls add what the peer must arrive at too.
    tolerance: float = 1e-2


def matrix(size, dtype):
    """A square product on each device."""
    mesh = sharding.make_mesh()
    left = jnp.ones((size * mesh.size, size), dtype, device=sharding.by_rows(mesh))
    right, product = jnp.ones((size, size), dtype), jax.jit(jnp.matmul)
    count = 2 * size**3 * mesh.size
    return Work(lambda _: product(left, right).block_until_ready(), 1, count, {})


def paper_task(name, source, dtype="float32"):
    """Returns a task that takes photo features, but has no backbone to make them."""
    changes = {"data.source": str(source), "train.dtype": dtype, "inputs.photo": False}
    config = changed(configs.load(f"{name}:paper"), changes)
    metadata = registry.lookup("task", name).prepare(config, None).metadata
    return registry.lookup("task", name)(config, {**metadata, "trained_on_photos": True})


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


def _dialogue_job(task, corpus, rows):
    def turn(row):
        return {
            "style": corpus.styles[corpus.style[row]] if corpus.style[row] >= 0 else "",
            "history": [corpus.texts[n] for n in corpus.history[row] if n >= 0],
            "reply": corpus.texts[corpus.reply[row]],
        }

    return {
        "config": task.config.to_dict(),
        "words": task.vocabulary.words,
        "styles": task.styles.names,
        "photo_width": PHOTO_WIDTH,
        "batches": [[turn(row) for row in batch] for batch in rows],
    }


def _lengths(examples, rows, *columns):
    return [np.count_nonzero(examples.columns[name][rows], axis=1) for name in columns]


def _stepper(task, variables, examples, plan):
    """Returns a function that runs the trainer's loader and step together, and gives the loss."""
    mesh, optimizer = sharding.make_mesh(), steps.make_optimizer(task, plan.steps)
    state = jax.jit(steps.new_state, static_argnums=1)(variables, optimizer)
    placed = sharding.for_state(state, mesh, fully_sharded=False)
    state, step = jax.device_put(state, placed), steps.make_step(task, optimizer, placed, mesh)
    frozen = sharding.on_all_devices(task.frozen_params())
    loader = sharded_batches(examples, plan, 0, mesh)

    def work(_):
        nonlocal state
        state, metrics = jax.block_until_ready(step(state, frozen, next(loader)))
        assert np.isfinite(metrics["loss"])
        return float(metrics["loss"])

    return work


def _training(task, repeats, count_flops):
    turns = training_turns(task)
    examples = task.examples_for(turns)
    plan = BatchSchedule.of(task.config, len(examples))
    work = _stepper(task, random_variables(task, examples), examples, plan)
    rows = [plan.rows(number) for number in range(1 + repeats)]
    counts = [count_flops(examples, batch) for batch in rows[1:]]
    job = _dialogue_job(task, turns.corpus, rows)
    return Work(work, plan.batch_size, np.median(counts), job)


def retrieval(arguments, repeats, dtype="float32"):
    task = paper_task("retrieval", arguments.data, dtype)

    def count(examples, rows):
        lengths = _lengths(examples, rows, "history", "reply")
        return flops.retrieval_step(task.config.model, *lengths, PHOTO_WIDTH)

    return _training(task, repeats, count)


def generative(arguments, repeats, dtype="float32"):
    task = paper_task("generative", arguments.data, dtype)

    def count(examples, rows):
        lengths = _lengths(examples, rows, "source", "target")
        return flops.generative_step(task.config.model, len(task.vocabulary), *lengths)

    return _training(task, repeats, count)


def beam(arguments, repeats, dtype="float32"):
    """The end token is banned until the last step, so both sides take the same steps."""
    task = paper_task("generative", arguments.data, dtype)
    turns = training_turns(task)
    examples, words = task.examples_for(turns), len(task.vocabulary)
    variables = jax.device_put(random_variables(task, examples))
    search = task.search({"max_length": BEAM_STEPS, "min_length": BEAM_STEPS - 1})
    plan = BatchSchedule(len(examples), BEAM_CONTEXTS, 1 + repeats, seed=0)
    rows = [plan.rows(number) for number in range(plan.steps)]

    def work(number):
        task.generate(variables, turns.take(rows[number]), search)

    sources = [_lengths(examples, batch, "source")[0] for batch in rows[1:]]
    counts = [
        flops.beam_search(task.config.model, words, lengths, search.options.width, BEAM_STEPS)
        for lengths in sources
    ]
    job = {**_dialogue_job(task, turns.corpus, rows), "search": dataclasses.asdict(search.options)}
    return Work(work, BEAM_CONTEXTS, np.median(counts), job)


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
    return Work(work, len(paths), None, job, found)


def search(arguments, repeats):
    """One query at a time, as in a conversation."""
    random = np.random.default_rng(0)
    vectors = random.random(INDEX_SHAPE, np.float32)
    queries = random.random((1 + repeats, INDEX_SHAPE[1]), np.float32) - 0.5
    index = Index([Candidate("")] * len(vectors), vectors, model_checksum="")
    found = []

    def work(number):
        places = index.search(queries[number], turn=2)
        found.append([next(places) for _ in range(10)])

    return Work(work, 1, None, {"shape": INDEX_SHAPE}, found)


def tile(arguments, repeats):
    """From the file to the decoder's inputs. Each call has another photo."""
    engine, found = Engine(arguments.vlm, "float32"), []
    paths = np.resize(list(map(str, photo_paths(arguments))), 1 + repeats).tolist()

    def work(number):
        found.append(engine.see(paths[number]).tokens)

    return Work(work, 1, None, {"source": arguments.vlm, "paths": paths}, found)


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
    return Work(work, DECODING_STEPS, None, job, found)


def decode_int8(arguments, repeats):
    return dataclasses.replace(decode(arguments, repeats, "int8"), outputs=())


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
    changes = {"data.source": str(arguments.data), "data.missing_photos": "skip"}
    changes |= {"model.base": arguments.vlm, "train.steps": 1 + repeats}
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
    step, first_loss = _stepper(task, variables, examples, plan), []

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
    }
    return Work(work, np.mean(counts[1:]), None, job, first_loss, tolerance=0.05)
