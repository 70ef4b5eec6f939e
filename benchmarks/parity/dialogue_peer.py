"""ParlAI's retrieval scores and generator logits at the paper's sizes, with random weights."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from dialogue_inputs import DIALOGUES, STYLES, TRAINING_TEXTS, TURNS
from parlai.agents.image_seq2seq.image_seq2seq import ImageSeq2seqAgent
from parlai.agents.image_seq2seq.modules import ImageSeq2seqModel
from parlai.core.dict import DictionaryAgent
from parlai.core.params import ParlaiParser
from projects.image_chat.transresnet_multimodal.modules import TransresnetMultimodalModel

SIZES = {"embedding_size": 300, "n_layers": 4, "n_heads": 6, "ffn_size": 1200, "no_cuda": True}


def options(owner, folder, **changes):
    parser = ParlaiParser(True, False)
    owner.add_cmdline_args(parser)
    DictionaryAgent.add_cmdline_args(parser)
    opt = parser.parse_args(["--datapath", str(folder)])
    opt.update(SIZES, **changes)
    return opt


def perturbed(model):
    """Norms start as the identity, which would hide a mix-up."""
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 1 and tensor.is_floating_point():
            is_scale = name.endswith(("weight", "running_var"))
            tensor.uniform_(*(0.5, 1.5) if is_scale else (-0.1, 0.1))
    return model.eval()


def retrieval_scores(model, photos):
    replies = model.forward_text_encoder([reply for *_, reply in TURNS])
    # One turn at a time, since ParlAI gives a whole batch a history or none.
    contexts = [
        model([photos[photo]], [style], ["\n".join(history)] if history else None, None, 1)[2]
        for photo, style, history, _ in TURNS
    ]
    return torch.cat(contexts) @ replies.T


def generator_logits(model, words, photos):
    """Returns the logits of all the replies' tokens, end to end. The style leads the source."""
    logits = []
    for photo, style, history, reply in TURNS:
        source = torch.tensor([words.txt2vec("\n".join([style, *history]))])
        target = torch.tensor([[*words.txt2vec(reply), words[words.end_token]]])
        logits.append(model(source, [photos[photo]], ys=target)[0][0])
    return torch.cat(logits)


@torch.no_grad()
def main(folder):
    torch.manual_seed(0)
    photos = torch.rand(len(DIALOGUES), 2048)
    opt = options(TransresnetMultimodalModel, folder, hidden_dim=500, num_layers_image_encoder=2)
    words = DictionaryAgent(opt)
    for text in [*TRAINING_TEXTS, *STYLES]:
        words.add_to_dict(words.tokenize(text))
    retriever = perturbed(TransresnetMultimodalModel(opt, STYLES, words))
    generator = perturbed(ImageSeq2seqModel(options(ImageSeq2seqAgent, folder), words))
    np.savez(folder / "retrieval.npz", **retriever.state_dict())
    np.savez(folder / "generative.npz", **generator.state_dict())
    np.savez(
        folder / "outputs.npz",
        photos=photos,
        scores=retrieval_scores(retriever, photos),
        with_photo=generator_logits(generator, words, photos),
        without_photo=generator_logits(generator, words, [None] * len(photos)),
    )
    (folder / "words.json").write_text(json.dumps(words.tok2ind))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
