"""Our side of each row. A row returns its work, and the job that gives the peer the same."""

import copy
import dataclasses
import os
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
from imagechat_jax.pretrained import backbones, extraction
from imagechat_jax.pretrained.smolvlm_inputs import Message
from imagechat_jax.systems.retrieval.index import Index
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


def _training(task, repeats, count_flops):
    """The trainer's loader and step together, as the training loop calls them."""
    turns = training_turns(task)
    examples, mesh = task.examples_for(turns), sharding.make_mesh()
    plan = BatchSchedule.of(task.config, len(examples))
    optimizer = steps.make_optimizer(task, plan.steps)
    state = jax.jit(steps.new_state, static_argnums=1)(random_variables(task, examples), optimizer)
    placed = sharding.for_state(state, mesh, fully_sharded=False)
    state, step = jax.device_put(state, placed), steps.make_step(task, optimizer, placed, mesh)
    loader = sharded_batches(examples, plan, 0, mesh)

    def work(_):
        nonlocal state
        state, metrics = jax.block_until_ready(step(state, {}, next(loader)))
        assert np.isfinite(metrics["loss"])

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
