"""The peers' side of the SmolVLM rows: transformers, PEFT and llama.cpp. peer.py runs them."""

import copy
import json
import os
import resource
import subprocess
import time

import numpy as np
import torch

MICRO_BATCH_TOKENS = 1024  # Padding included.


def load(job, dtype=torch.float32):
    import transformers

    model = transformers.AutoModelForImageTextToText.from_pretrained(job["source"], dtype=dtype)
    return model.to(job["device"]).eval()


def embed(model, ids, photo_tokens):
    """Puts a photo's cached tokens in every photo's place, so that the tower does not run."""
    vectors = model.get_input_embeddings()(ids)
    is_photo = ids == model.config.image_token_id
    vectors[is_photo] = photo_tokens.to(vectors).repeat(is_photo.sum() // len(photo_tokens), 1)
    return vectors


def tile(job):
    import transformers
    from PIL import Image

    model = load(job)
    processor = transformers.Idefics3ImageProcessorPil.from_pretrained(job["source"])

    @torch.inference_mode()
    def work(number):
        photo = Image.open(job["paths"][number])
        pixels = processor([[photo]], do_image_splitting=False, return_tensors="pt").pixel_values
        return model.get_image_features(pixels.to(job["device"])).pooler_output[0].cpu()

    return work


def decode(job):
    model, ids = load(job), torch.tensor([job["ids"]], device=job["device"])
    with torch.inference_mode():
        vectors = embed(model, ids[:, :-1], torch.tensor(job["photo"]))
        cache = model(inputs_embeds=vectors, use_cache=True).cache

    @torch.inference_mode()
    def work(_):
        written = model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            cache=copy.deepcopy(cache),
            use_cache=True,
            do_sample=False,
            max_new_tokens=job["steps"],
            suppress_tokens=job["banned"],
        )
        return written[0, ids.shape[1] : -1].cpu()  # Our last step is the end token's.

    return work


def write_gguf(path, sizes):
    """A Q8_0 decoder of these sizes. Its weights are random, which does not change the work."""
    import gguf

    width, inner, head = sizes["hidden_size"], sizes["intermediate_size"], sizes["head_dim"]
    queries, keys = (sizes[name] * head for name in ("num_attention_heads", "num_key_value_heads"))
    writer, kind = gguf.GGUFWriter(path, "llama"), gguf.GGMLQuantizationType.Q8_0
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(sizes["vocab_size"])
    writer.add_context_length(sizes["max_position_embeddings"])
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(inner)
    writer.add_block_count(sizes["num_hidden_layers"])
    writer.add_head_count(sizes["num_attention_heads"])
    writer.add_head_count_kv(sizes["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(sizes["rms_norm_eps"])
    block = {
        **{"attn_norm": None, "attn_q": (queries, width), "attn_output": (width, queries)},
        **{"attn_k": (keys, width), "attn_v": (keys, width), "ffn_norm": None},
        **{"ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner)},
    }
    shapes = dict.fromkeys(("token_embd", "output"), (sizes["vocab_size"], width))
    shapes["output_norm"] = None
    for layer in range(sizes["num_hidden_layers"]):
        shapes |= {f"blk.{layer}.{name}": shape for name, shape in block.items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        if shape is None:
            writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
        else:
            rows = gguf.quantize(random.normal(0, 0.02, (61, shape[1])).astype(np.float32), kind)
            writer.add_tensor(f"{name}.weight", rows[np.arange(shape[0]) % 61], raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def decode_int8(job):
    """llama-bench loads, warms up and reads a prompt as long as ours, and then times its steps."""
    write_gguf(path := f"{job['folder']}/model.gguf", job["sizes"])
    settings = {
        "--model": path,
        "--n-prompt": 0,
        "--n-depth": len(job["ids"]) - 1,
        "--n-gen": job["steps"],
        "--threads": os.environ["OMP_NUM_THREADS"],
        "--n-gpu-layers": 0 if job["device"] == "cpu" else 99,
        "--repetitions": 1,
        "--output": "json",
    }
    command = [job["llama_bench"], *(str(part) for pair in settings.items() for part in pair)]

    def clocks():
        return np.array([sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.time()])

    def work(_):
        start = clocks()
        (result,) = json.loads(subprocess.check_output(command))
        (cpu, wall), seconds = clocks() - start, result["avg_ns"] / 1e9
        return {"wall": seconds, "cpu": seconds * cpu / wall}

    return work


def micro_batches(talks, device):
    """Groups a step's conversations by length, and pads each group to its longest."""
    groups = [[]]
    for talk in sorted(talks, key=lambda talk: -len(talk["ids"])):
        longest = len((groups[-1] or [talk])[0]["ids"])
        is_full = longest * (len(groups[-1]) + 1) > MICRO_BATCH_TOKENS
        if groups[-1] and (is_full or len(talk["ids"]) < 0.8 * longest):
            groups.append([])
        groups[-1].append(talk)

    def padded(group, name):
        rows = [torch.tensor(talk[name]) for talk in group]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(device)

    return [(padded(group, "ids"), padded(group, "is_target")) for group in groups]


def lora(job):
    """No gradient checkpointing, logits for the targets alone, and batches made beforehand."""
    import peft

    dtype, device = getattr(torch, job["dtype"]), job["device"]
    model = load(job, dtype)
    peft.get_peft_model(model, peft.LoraConfig(**job["adapter"])).train()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    assert sum(map(torch.numel, trained)) == job["parameters"]
    optimizer = torch.optim.AdamW(trained, job["learning_rate"], weight_decay=0, fused=True)
    photo = torch.tensor(job["photo"]).to(device, dtype)
    steps = [micro_batches(talks, device) for talks in job["steps"]]

    def step(number):
        total, targets = 0.0, sum(is_target.sum() for _, is_target in steps[number])
        for ids, is_target in steps[number]:
            with torch.autocast(device, dtype, enabled=dtype != torch.float32):
                vectors = embed(model, ids, photo)
                # Padding is on the right, where causal attention needs no mask.
                states = model.model(inputs_embeds=vectors, use_cache=False).last_hidden_state
                logits = model.lm_head(states[:, :-1][is_target[:, 1:]]).float()
            loss = torch.nn.functional.cross_entropy(logits, ids[is_target], reduction="sum")
            (loss / targets).backward()
            total += loss.item() / targets.item()
        if job["clip_norm"]:
            torch.nn.utils.clip_grad_norm_(trained, job["clip_norm"])
        optimizer.step()
        optimizer.zero_grad()
        return total

    return lambda number: [step(each) for each in job["calls"][number]][-1]


ROWS = (tile, decode, decode_int8, lora)
