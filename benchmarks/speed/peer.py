"""The peers' side of each row: `python peer.py ROW FOLDER` sets up FOLDER/job.json.

It then reads a call's number from each line of its input, and answers with a line of JSON.
A row returns a function of that number, whose result, if any, is compared with ours.
ParlAI's rows leave their first weights in FOLDER, so that ours can run them too.
A peer that is a program of its own returns its timing instead, as a dict.
"""

import contextlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import timing
import torch
import vlm_peer

RESNET_BATCH = 8
# On a GPU, our other rows multiply in TF32, which is JAX's default.
FULL_PRECISION = ("beam", "resnet")


def array(job, name):
    return np.load(f"{job['folder']}/{name}.npy")


def save_weights(job, model):
    weights = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
    np.savez(f"{job['folder']}/weights.npz", **weights)


@torch.no_grad()
def save_outputs(job, model, compute):
    """Saves what the model makes of a few turns without dropout."""
    model.eval()
    np.save(f"{job['folder']}/outputs.npy", compute(job["batches"][0][: job["checked"]]).cpu())
    model.train()


def parlai_options(owner, job, **changes):
    from parlai.core.dict import DictionaryAgent
    from parlai.core.params import ParlaiParser

    parser = ParlaiParser(True, False)
    owner.add_cmdline_args(parser)
    DictionaryAgent.add_cmdline_args(parser)
    opt = parser.parse_args(["--datapath", job["folder"]])
    sizes, words = job["config"]["model"]["encoder"], DictionaryAgent(opt)
    words.add_to_dict(job["words"])
    words.save(f"{job['folder']}/words.dict", sort=False)  # So that the ids are ours.
    opt.update(
        dict_file=f"{job['folder']}/words.dict",
        embedding_size=sizes["width"],
        n_layers=sizes["layers"],
        n_heads=sizes["heads"],
        ffn_size=sizes["feed_forward"],
        **{name: sizes[name] for name in ("dropout", "attention_dropout", "relu_dropout")},
        learningrate=job["config"]["train"]["learning_rate"],
        image_features_dim=array(job, "photos").shape[1],
        no_cuda=job["device"] == "cpu",
        **changes,
    )
    return opt, words


def retrieval(job):
    """The agent's training step. Creating the agent itself would start a download."""
    from projects.image_chat.transresnet_multimodal.modules import TransresnetMultimodalModel

    sizes = job["config"]["model"]
    opt, words = parlai_options(
        TransresnetMultimodalModel,
        job,
        hidden_dim=sizes["width"],
        num_layers_text_encoder=sizes["encoder"]["layers"],
        num_layers_image_encoder=sizes["photo_layers"],
        additional_layer_dropout=sizes["text_dropout"],
    )
    model = TransresnetMultimodalModel(opt, job["styles"], words).to(job["device"]).train()
    # ParlAI has one rate for the photo, the style and the Transformers' residuals.
    for encoder, rate in {"image": "photo_dropout", "personality": "style_dropout"}.items():
        for layer in getattr(model, f"{encoder}_encoder"):
            if isinstance(layer, torch.nn.Dropout):
                layer.p = sizes[rate]
    optimizer = torch.optim.Adam(model.parameters(), opt["learningrate"])
    photos = torch.from_numpy(array(job, "photos")).to(job["device"])

    def inputs(turns):
        histories = ["\n".join(turn["history"]) for turn in turns]
        seen, styles = [photos[turn["photo"]] for turn in turns], [turn["style"] for turn in turns]
        return seen, styles, histories if any(histories) else None

    def scores(turns):
        """One turn at a time, since ParlAI gives a whole batch a history or none."""
        contexts = [model(*inputs([turn]), None, 1)[2] for turn in turns]
        return torch.cat(contexts) @ model.forward_text_encoder([t["reply"] for t in turns]).T

    def work(number):
        for step in job["calls"][number]:
            optimizer.zero_grad()
            for start in range(job["slices"]):
                turns = job["batches"][step][start :: job["slices"]]
                replies = [turn["reply"] for turn in turns]
                model(*inputs(turns), replies, batchsize=len(turns))[0].backward()
            optimizer.step()

    save_weights(job, model)
    save_outputs(job, model, scores)
    return work


def generator(job, **changes):
    """Returns the agent, and a function that tokenises and pads turns."""
    from parlai.agents.image_seq2seq.image_seq2seq import ImageSeq2seqAgent

    opt, _ = parlai_options(
        ImageSeq2seqAgent,
        job,
        n_decoder_layers=job["config"]["model"]["decoder_layers"],
        optimizer="adam",
        gradient_clip=job["config"]["train"]["clip_norm"],
        lr_scheduler="none",
        include_image_token=False,
        **changes,
    )
    agent, photos = ImageSeq2seqAgent(opt), torch.from_numpy(array(job, "photos"))
    save_weights(job, agent.model)

    def observe(turn):
        text, image = "\n".join([turn["style"], *turn["history"]]), photos[turn["photo"]]
        agent.reset()
        message = {"text": text, "labels": [turn["reply"]], "image": image, "episode_done": True}
        return agent.observe(message)

    return agent, lambda turns: agent.batchify(list(map(observe, turns))).to(job["device"])


def generative(job):
    agent, batchify = generator(job)
    batches = list(map(batchify, job["batches"]))  # Outside the timing.

    def reply_losses(turns):
        batch = batchify(turns)
        logits = agent.model(*agent._model_input(batch), ys=batch.label_vec)[0]
        return agent.criterion(logits.transpose(1, 2), batch.label_vec).sum(dim=1)

    def work(number):
        for step in job["calls"][number]:
            agent._local_metrics.clear()
            agent.train_step(batches[step])

    save_outputs(job, agent.model, reply_losses)
    return work


def beam(job):
    search = job["search"]
    agent, batchify = generator(
        job,
        inference="beam",
        beam_size=search["width"],
        beam_min_length=search["min_length"],
        beam_block_ngram=search["block_ngram"],
    )
    agent.model.eval()
    batches = list(map(batchify, job["batches"]))  # Outside the timing.

    @torch.no_grad()
    def work(number):
        found, _ = agent._generate(batches[number], search["width"], search["max_length"])
        for tokens, *_ in found:
            agent._v2t(tokens)
        return [tokens.tolist() for tokens, *_ in found]

    return work


def resnet(job):
    """With the usual speed-ups: threads that decode ahead, channels last and inference mode."""
    import transformers
    from PIL import Image

    model = transformers.ResNetModel.from_pretrained(job["name"]).eval()
    model = model.to(job["device"], memory_format=torch.channels_last)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).to(job["device"])
    size = RESNET_BATCH if job["device"] == "cpu" else len(job["paths"])

    def decode(path):
        """As the model's preprocessor_config.json says."""
        image = Image.open(path).convert("RGB")
        sides = [int(256 * side / min(image.size)) for side in image.size]
        left, top = ((side - 224) // 2 for side in sides)
        image = image.resize(sides, Image.Resampling.BICUBIC)
        return np.asarray(image.crop((left, top, left + 224, top + 224)))

    @torch.inference_mode()
    def work(_):
        found = []
        with ThreadPoolExecutor(2) as pool:
            images = [pool.submit(decode, path) for path in job["paths"]]
            for start in range(0, len(images), size):
                pixels = np.stack([image.result() for image in images[start : start + size]])
                x = (torch.from_numpy(pixels).to(job["device"]) / 255 - mean) / deviation
                found.extend(model(x.permute(0, 3, 1, 2)).pooler_output.flatten(1).cpu().numpy())
        return np.array(found)

    return work


def search(job):
    import faiss

    vectors, queries = array(job, "vectors"), array(job, "queries")
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return lambda number: [index.search(query[None], 10)[1][0] for query in queries[number]]


ROWS = {row.__name__: row for row in (retrieval, generative, beam, resnet, search, *vlm_peer.ROWS)}


def serve(row, folder, answers):
    job = {**json.loads(Path(folder, "job.json").read_text()), "folder": folder}
    work, outputs = ROWS[row](job), []
    uses_tf32 = row not in FULL_PRECISION
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = uses_tf32

    def finish(number):
        outputs.append(work(number))
        if job["device"] == "cuda":
            torch.cuda.synchronize()

    for line in sys.stdin:
        took = timing.call(finish, int(line))
        if isinstance(output := outputs.pop(), dict):
            took, output = took | output, None
        print(json.dumps({**took, "output": output}, default=lambda x: x.tolist()), file=answers)
        answers.flush()


if __name__ == "__main__":
    torch.manual_seed(0)
    answers = sys.stdout
    with contextlib.redirect_stdout(sys.stderr):  # ParlAI prints.
        serve(*sys.argv[1:], answers)
