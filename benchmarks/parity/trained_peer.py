"""Trains both models with ParlAI's own scripts, teachers and feature cache, and tests them."""

import json
import random
import sys
from pathlib import Path
from unittest import mock

import torch
import vision
from parlai.agents.image_seq2seq.image_seq2seq import ImageSeq2seqAgent
from parlai.core import build_data
from parlai.core.agents import create_agent
from parlai.core.worlds import create_task
from parlai.scripts.eval_model import EvalModel
from parlai.scripts.train_model import TrainModel

RETRIEVAL = {
    "task": "image_chat",
    "model": "projects.image_chat.transresnet_multimodal.transresnet_multimodal"
    ":TransresnetMultimodalAgent",
    "hidden_dim": 48,
    "num_layers_image_encoder": 2,
    "learningrate": 3e-3,
    "num_epochs": 10,
}
GENERATIVE = {
    "task": "image_chat:Generation",
    "model": "image_seq2seq",
    "optimizer": "adam",
    "learningrate": 1e-2,
    "lr_scheduler": "none",
    "num_epochs": 10,
    "label_truncate": 32,
    "n_positions": 128,
    "skip_generation": True,
    "inference": "beam",
    "beam_size": 2,
    "beam_block_ngram": 3,
}
WIDE_SEARCH = {"beam_size": 5, "beam_min_length": 18, "beam_context_block_ngram": 3}


def use_real_resnet18(path):
    timm, torchvision = vision.install()
    network = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
    network.global_pool = torch.nn.AdaptiveAvgPool2d(1)  # torchvision's does not flatten.
    torch.save(network.state_dict(), path)
    torchvision.models.resnet18 = lambda pretrained: network


def allow_empty_batches():
    """The teacher may end an epoch with a batch of padding alone, on which the agent crashes."""
    add_images = ImageSeq2seqAgent.batchify_image_features
    ImageSeq2seqAgent.batchify_image_features = lambda agent, batch: (
        batch if batch.valid_indices is None else add_images(agent, batch)
    )


def trained(folder, name, settings):
    shared = {
        "task": settings["task"],
        "datapath": str(folder),
        "yfcc_path": str(folder / "yfcc_images"),
        "image_mode": "resnet18",
        "model_file": str(folder / "models" / name / "model"),
    }
    sizes = {"embedding_size": 32, "n_layers": 1, "n_heads": 4, "ffn_size": 64}
    random.seed(0)
    torch.manual_seed(0)
    TrainModel.main(
        **(shared | settings | sizes), image_features_dim=512, batchsize=32, validation_max_exs=32
    )
    return shared | sizes  # Or the agent's defaults would override the stored sizes.


def tested(shared, **changes):
    """Returns ParlAI's report on the test split, and what it read and said at each turn."""
    opt = EvalModel.setup_args().parse_kwargs(**shared, **changes, datatype="test")
    agent = create_agent(opt, requireModelExists=True)
    world, turns = create_task(opt, agent), {}
    scores = []
    if choose := getattr(agent.model, "choose_topk", None):

        def noting(row, contexts, candidates, replies, *rest):
            scores.append((replies[row] @ contexts[row]).tolist())
            return choose(row, contexts, candidates, replies, *rest)

        agent.model.choose_topk = noting
    while not world.epoch_done():
        world.parley()
        for asked, said in (each.get_acts() for each in getattr(world, "worlds", [world])):
            if "image_id" in asked:
                turns[f"{asked['image_id']} {asked['eval_labels'][0]}"] = {
                    "reply": said["text"],
                    "candidates": list(asked["label_candidates"]),
                    "ranking": said.get("text_candidates"),
                    "scores": scores[-1] if scores else None,
                }
    report = world.report()
    figures = {
        name: float(report[name]) for name in ("hits@1", "hits@5", "ppl", "f1") if name in report
    }
    return {**figures, "turns": turns}


def main(folder):
    use_real_resnet18(folder / "resnet18.pth")
    allow_empty_batches()
    versions = {"image_chat": "1.0", "yfcc_images": "1.0", "personality_captions": "2.0"}
    for name, version in versions.items():
        build_data.mark_done(str(folder / name), version)
    retrieval = trained(folder, "retrieval", RETRIEVAL)
    generative = trained(folder, "generative", GENERATIVE)
    outputs = {
        # One at a time, since ParlAI drops a row whose reply another row of the batch has too.
        "retrieval": tested(retrieval, batchsize=1),
        "beam": tested(generative, batchsize=40, skip_generation=False),
        "wide beam": tested(generative, batchsize=40, skip_generation=False, **WIDE_SEARCH),
    }
    (folder / "outputs.json").write_text(json.dumps(outputs))


if __name__ == "__main__":
    # The marks above keep ParlAI from downloading the real data. This makes sure of it.
    refusal = RuntimeError("ParlAI wants to download data.")
    with mock.patch.multiple(
        build_data,
        download=mock.Mock(side_effect=refusal),
        download_multiprocess=mock.Mock(side_effect=refusal),
    ):
        main(Path(sys.argv[1]))
