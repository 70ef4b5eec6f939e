"""Records tiny random networks and their outputs in transformers and ParlAI, for test_oracles.py.

Run it in the peers' environment: .peers/bin/python tests/oracles/record.py
No width equals another, no bias is zero and no norm is the identity, so that a mix-up shows.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers
from parlai.agents.transformer.modules import TransformerEncoder, TransformerGeneratorModel
from PIL import Image
from safetensors.torch import save_file

HERE = Path(__file__).parent / "recorded"
WORDS = ["<s>", "</s>", "<unk>", "<pad>", "a", "dog", "on", "the", "stairs", "cat", "/", "!"]
TEXTS = ["a dog", "The cat on the stairs!", "", "dog / zebra", "a cat on a dog " * 3]
SIZES = {"hidden_size": 12, "intermediate_size": 20, "num_hidden_layers": 2}
TEXT = {**SIZES, "num_attention_heads": 3, "vocab_size": 13, "max_position_embeddings": 9}


def randomised(model):
    for name, tensor in model.state_dict().items():
        is_fixed = "position_embeddings" in name and not isinstance(model, transformers.BertModel)
        if tensor.ndim == 1 and name.endswith(("weight", "running_var")):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point() and not is_fixed:
            tensor.normal_(0, tensor[0].numel() ** -0.5 if tensor.ndim > 1 else 0.3)
    return model.eval()


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value) + "\n")


def tokens(folder, template):
    """The pad id is neither 0 nor 1, and 0 is a real token."""
    words = {word: n for n, word in enumerate(WORDS)}
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "<unk>"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    marks = [("<s>", 0), ("</s>", 1)]
    inner.post_processor = tokenizers.processors.TemplateProcessing(template, special_tokens=marks)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=inner, pad_token="<pad>")
    tokenizer.save_pretrained(folder)
    return tokenizer(
        TEXTS, padding="max_length", max_length=9, truncation=True, return_tensors="pt"
    )


def bert(folder):
    config = transformers.BertConfig(**TEXT, layer_norm_eps=1e-3, hidden_act="relu")
    model = randomised(transformers.BertModel(config, add_pooling_layer=False))
    model.save_pretrained(folder)
    given = tokens(folder, "<s> $A </s>")
    states, mask = model(**given).last_hidden_state, given["attention_mask"][..., None]
    model.config.hidden_act = "gelu"
    with_gelu = transformers.BertModel(model.config, add_pooling_layer=False).eval()
    with_gelu.load_state_dict(model.state_dict())
    # What sentence-transformers' Pooling and Dense modules compute.
    head = randomised(torch.nn.ModuleDict({"linear": torch.nn.Linear(12, 7)}))
    write_json(folder / "2_Dense/config.json", {"activation_function": "torch.nn.Tanh"})
    save_file(head.state_dict(), folder / "2_Dense/model.safetensors")
    return {
        "mean": (states * mask).sum(1),
        "gelu_mean": (with_gelu(**given).last_hidden_state * mask).sum(1),
        "cls_dense": head["linear"](states[:, 0]).tanh(),
    }


def siglip(folder, photo):
    vision = {**SIZES, "num_attention_heads": 3, "patch_size": 4, "image_size": 18}
    config = transformers.SiglipConfig(text_config=TEXT, vision_config=vision)
    model = randomised(transformers.SiglipModel(config))
    model.save_pretrained(folder, max_shard_size="16KB")
    processor = transformers.SiglipImageProcessorPil(size={"height": 18, "width": 18}, resample=2)
    processor.save_pretrained(folder)
    seen = model.vision_model(**processor(photo, return_tensors="pt"))
    return {
        "pooled": seen.pooler_output,
        "grid": seen.last_hidden_state.reshape(1, 4, 4, -1),
        "text": model.text_model(tokens(folder, "$A </s>")["input_ids"]).pooler_output,
    }


def resnet(folder, photo):
    sizes = {"embedding_size": 2, "hidden_sizes": [2, 4, 8, 16], "depths": [1, 1, 1, 1]}
    config = transformers.ResNetConfig(**sizes, layer_type="basic")
    model = randomised(transformers.ResNetModel(config))
    model.save_pretrained(folder)
    colours = {"image_mean": [0.3, 0.5, 0.6], "image_std": [0.2, 0.4, 0.3]}
    processor = transformers.ConvNextImageProcessorPil(
        size={"shortest_edge": 40}, crop_pct=0.93, **colours
    )
    processor.save_pretrained(folder)
    return {"pooled": model(**processor(photo, return_tensors="pt")).pooler_output.flatten(1)}


class Dictionary(dict):
    null_token, start_token, end_token = "0", "1", "2"


def parlai(folder, variant):
    opt = {"embedding_size": 12, "ffn_size": 20, "n_layers": 2, "n_heads": 3, "n_positions": 8}
    opt |= {"variant": variant, "embeddings_scale": True, "activation": "relu"}
    words = Dictionary({str(n): n for n in range(13)})
    generator = randomised(TransformerGeneratorModel(opt, words))
    source = torch.tensor([[5, 9, 7, 12, 0], [8, 6, 0, 0, 0]])
    target = torch.tensor([[6, 11, 10, 2], [7, 5, 9, 2]])
    encoder = TransformerEncoder(
        opt, 13, generator.embeddings, reduction_type="mean", embeddings_scale=False
    )
    encoder.load_state_dict(generator.encoder.state_dict())
    folder.mkdir()
    weights = {name: tensor.clone() for name, tensor in generator.state_dict().items()}
    save_file(weights, folder / "model.safetensors")
    logits = generator(source, ys=target)[0]
    # Singly and unpadded: with prelayernorm, ParlAI's mean counts the last norm's bias on padding.
    mean = torch.cat([encoder.eval()(row[row > 0][None]) for row in source])
    return {"source": source, "target": target, "logits": logits, "mean": mean}


@torch.no_grad()
def main():
    torch.manual_seed(0)
    shutil.rmtree(HERE, ignore_errors=True)
    HERE.mkdir()
    photo = Image.fromarray(np.random.RandomState(0).randint(0, 256, (23, 33, 3), np.uint8))
    photo.save(HERE / "photo.png")
    outputs = {
        "bert": bert(HERE / "bert"),
        "siglip": siglip(HERE / "siglip", photo),
        "resnet": resnet(HERE / "resnet", photo),
        **{name: parlai(HERE / name, name) for name in ("aiayn", "prelayernorm")},
    }
    listed = {
        network: {name: x.double().numpy().round(6).tolist() for name, x in tensors.items()}
        for network, tensors in outputs.items()
    }
    write_json(HERE / "outputs.json", {"texts": TEXTS, **listed})


if __name__ == "__main__":
    main()
