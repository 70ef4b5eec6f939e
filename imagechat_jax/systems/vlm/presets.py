"""Tuning SmolVLM. `train.batch_size` counts rows of `train.row_length` tokens."""

from ml_collections import ConfigDict

from imagechat_jax.core import sections

SMOLVLM_500M = "hf://HuggingFaceTB/SmolVLM-500M-Instruct"
TINY = "tiny"  # The base with random weights, which needs no network.


def small() -> ConfigDict:
    """LoRA on the upper layers, for two cores."""
    config = sections.base_config(
        "vlm",
        batch_size=1,
        epochs=1.0,
        learning_rate=5e-4,
        pretrained_rate=0.2,  # For the tower.
        schedule="linear",
        warmup=0.05,
        clip_norm=1.0,
        checkpoint_every=25,
        log_every=5,
        dtype="bfloat16",
    )
    config.train.row_length = 512
    # Each of `mixture` is (source, its share of the rows), and perhaps its images' folder.
    config.data.update(kinds=(), mixture=())
    projections = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")
    config.model = {
        "base": SMOLVLM_500M,
        "tuning": "lora",
        "lora": {"rank": 16, "alpha": 32.0, "projections": projections, "top_layers": 22},
        "remat": False,
        "detector": "",  # An OWL-ViT, if the model is tuned to tell stories like the companion.
        "untuned_answers": False,  # Leaves `ask` to the base, which tuning for talk makes worse.
    }
    config.decoding = {
        "method": "greedy",
        "width": 4,
        "max_length": 64,
        "min_length": 1,
        "block_ngram": 3,
        "block_context_ngram": 0,
        "block_ending_ngram": 0,
        "length_penalty": 0.65,
        "top_k": 0,
        "top_p": 1.0,
        "temperature": 1.0,
        "guidance": 0.0,
        "guide_answers": True,
        "drafts": False,  # Only for a model that is tuned to edit them, as the companion is.
        "seed": 0,
    }
    return config


def best() -> ConfigDict:
    """A larger adapter on every layer, for one accelerator."""
    return sections.changed(
        small(),
        {
            "model.lora.rank": 64,
            "model.lora.alpha": 64.0,
            "model.lora.top_layers": 0,
            "model.remat": True,
            "train.row_length": 1024,
            "train.batch_size": 16,
            "train.accumulate": 2,
            "train.epochs": 3.0,
            "train.learning_rate": 2e-4,
            "train.checkpoint_every": 200,
            "train.log_every": 20,
        },
    )


def full() -> ConfigDict:
    """Every weight, the tower's too, sharded over a slice."""
    return sections.changed(
        best(),
        {
            "model.tuning": "full",
            "train.sharding": "full",
            "train.batch_size": 32,
            "train.accumulate": 1,
            "train.learning_rate": 2e-5,
            "train.checkpoint_every": 1000,
        },
    )


def smoke() -> ConfigDict:
    return sections.changed(
        small(),
        {
            "data.source": "synthetic",
            "model.base": TINY,
            "model.lora.rank": 4,
            "model.lora.top_layers": 2,
            "train.row_length": 320,
            "train.batch_size": 4,
            "train.steps": 30,
            "train.eval_every": 30,
            "train.checkpoint_every": 10,
            "train.learning_rate": 1e-2,
            "train.dtype": "float32",
            "decoding.max_length": 12,
        },
    )


def get_config(variant: str = "small") -> ConfigDict:
    return sections.choose({"small": small, "best": best, "full": full, "smoke": smoke}, variant)
