"""ParlAI's retrieval scores and generator losses, with random weights, saved as checkpoints."""

import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from dialogue_inputs import DIALOGUES, STYLES, TRAINING_TEXTS, TURNS
from parlai.agents.image_seq2seq.image_seq2seq import ImageSeq2seqAgent
from parlai.agents.image_seq2seq.modules import ImageSeq2seqModel
from parlai.agents.transformer.modules import TransformerEncoderLayer
from parlai.core.dict import DictionaryAgent
from parlai.core.params import ParlaiParser
from projects.image_chat.transresnet_multimodal import modules
from projects.personality_captions.transresnet.transresnet import TransresnetAgent

PAPER = {"embedding_size": 300, "n_layers": 4, "n_heads": 6, "ffn_size": 1200}
SMALL = {"embedding_size": 32, "n_layers": 2, "n_heads": 4, "ffn_size": 48, "hidden_dim": 24}
RETRIEVERS = {
    "retrieval:paper": {**PAPER, "hidden_dim": 500, "num_layers_image_encoder": 2},
    "the released layout": {
        **SMALL,
        **{f"dict_{role}token": f"__{role.upper()}__" for role in ("null", "start", "end", "unk")},
        "pretrained": True,
        "dict_lower": True,
        "learn_positional_embeddings": True,
    },
    "MM-Att, shared encoder": {
        **SMALL,
        "multimodal": True,
        "multimodal_combo": "concat",
        "num_layers_all": 2,
        "share_encoder": True,
    },
    "style and history alone": {**SMALL, "encode_image": False},
}
GENERATORS = {
    "generative:paper": PAPER,
    "pre-norm generator": {
        **SMALL,
        "variant": "prelayernorm",
        "n_decoder_layers": 1,
        "image_encoder_num_layers": 2,
    },
}


def options(owner, path, changes):
    parser = ParlaiParser(True, False)
    owner.add_cmdline_args(parser)
    DictionaryAgent.add_cmdline_args(parser)
    opt = parser.parse_args(["--datapath", str(path.parent)])
    opt.update(changes, no_cuda=True, image_mode="resnet152", dict_file=f"{path}.dict")
    opt.update(task="image_chat:Generation", include_image_token=False)
    opt.save(f"{path}.opt")
    return opt


def dictionary(opt):
    """Builds and saves the words, then loads them as the retrieval agent does."""
    words = DictionaryAgent(opt)
    for text in [*TRAINING_TEXTS, *STYLES]:
        words.add_to_dict(words.tokenize(text))
    if opt.get("pretrained"):
        words.add_to_dict(["<UNK>", "<PAD>", "Zebra"])
    words.save(sort=False)
    agent = mock.Mock(opt=opt)
    TransresnetAgent._setup_dict(agent)
    # Since 2020 ParlAI notes this id before it shifts them all. The release did not.
    agent.dict._unk_token_idx = agent.dict.tok2ind[agent.dict.unk_token]
    return agent.dict


def saved(model, path, is_old=False):
    """Norms start as the identity, which would hide a mix-up."""
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 1 and tensor.is_floating_point():
            is_scale = name.endswith(("weight", "running_var"))
            tensor.uniform_(*(0.5, 1.5) if is_scale else (-0.1, 0.1))
    torch.save({"model": model.state_dict()}, path, _use_new_zipfile_serialization=not is_old)
    return model.eval()


def retrieval_scores(path, changes, photos):
    opt = options(modules.TransresnetMultimodalModel, path, changes)

    def mended_layer(*sizes):
        """MM-Att still calls the layer as it was in 2019, and so crashes in this ParlAI."""
        return TransformerEncoderLayer(opt, *sizes, variant="aiayn")

    with mock.patch.object(modules, "TransformerEncoderLayer", mended_layer):
        model = modules.TransresnetMultimodalModel(opt, STYLES, dictionary(opt))
    model = saved(model, path, is_old=opt.get("pretrained"))
    replies = model.forward_text_encoder([reply for *_, reply in TURNS])
    # One turn at a time, since ParlAI gives a whole batch a history or none.
    contexts = [
        model([photos[photo]], [style], ["\n".join(history)] if history else None, None, 1)[2]
        for photo, style, history, _ in TURNS
    ]
    return torch.cat(contexts) @ replies.T


def token_losses(path, changes, photos):
    """Returns every reply token's loss with the photos, and then without."""
    opt = options(ImageSeq2seqAgent, path, changes)
    words = dictionary(opt)
    model, losses = saved(ImageSeq2seqModel(opt, words), path), []
    for seen in (photos, [None] * len(photos)):
        for photo, style, history, reply in TURNS:
            source = torch.tensor([words.txt2vec("\n".join([style, *history]))])
            target = torch.tensor([[*words.txt2vec(reply), words[words.end_token]]])
            logits = model(source, [seen[photo]], ys=target)[0][0]
            losses.append(torch.nn.functional.cross_entropy(logits, target[0], reduction="none"))
    return torch.cat(losses)


@torch.no_grad()
def main(folder):
    torch.manual_seed(0)
    photos, outputs = torch.rand(len(DIALOGUES), 2048), {}
    np.save(folder / "photos.npy", photos)
    (folder / "styles.txt").write_text("".join(f"{name}\n" for name in ["Trait", *STYLES]))
    for number, (name, changes) in enumerate((RETRIEVERS | GENERATORS).items()):
        compute = retrieval_scores if name in RETRIEVERS else token_losses
        outputs[name] = compute(folder / f"model{number}", changes, photos).tolist()
    (folder / "outputs.json").write_text(json.dumps(outputs))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
