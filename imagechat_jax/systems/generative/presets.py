"""TransResNet-GEN."""

from ml_collections import ConfigDict

from imagechat_jax.core import sections


def paper() -> ConfigDict:
    """The paper's recipe. It gives no decoder depth, so that follows the encoder's."""
    config = sections.dialogue_config("generative")
    config.model = {
        "encoder": sections.transformer_section(),
        "decoder_layers": 4,
        "photo_layers": 1,
        "photo_dropout": 0.0,
        "photo_batch_norm": False,
        "summary": False,
        "copy": False,
        "output_bias": False,
        "word_dropout": 0.0,
        "context_dropout": 0.0,
    }
    config.train = sections.train_section(batch_size=32, learning_rate=1e-4, clip_norm=0.1)
    config.train.checkpoint_every = 2000
    config.decoding = {
        "method": "beam",
        "width": 2,
        "max_length": 48,
        "min_length": 1,
        "block_ngram": 3,
        "block_context_ngram": 0,
        "length_penalty": 0.65,
        "top_k": 0,
        "top_p": 1.0,
        "temperature": 1.0,
        "guidance": 0.0,
        "repeat_penalty": 0.0,
        "seed": 0,
    }
    # What changes when a retrieval model picks among the replies.
    config.ranking = {"method": "sample", "width": 8, "top_k": 10, "temperature": 0.7}
    return config


def small() -> ConfigDict:
    """For tens of thousands of turns and a CPU."""
    return sections.changed(
        paper(),
        {
            **sections.SMALL_TRANSFORMER,
            "backbone.name": sections.RESNET_50,
            "model.decoder_layers": 2,
            "model.photo_dropout": 0.3,
            "model.photo_batch_norm": True,
            "model.summary": True,
            "model.output_bias": True,
            "model.context_dropout": 0.1,
            "train.batch_size": 128,
            "train.epochs": 5.0,
            "train.learning_rate": 3e-3,
            "train.schedule": "linear",
            "train.warmup": 0.05,
            "train.weight_decay": 0.1,
            "train.clip_norm": 1.0,
            "train.checkpoint_every": 250,
            "decoding.max_length": 28,
            "decoding.min_length": 4,
            "decoding.block_context_ngram": 4,
            "decoding.guidance": 0.5,
            "decoding.repeat_penalty": 4.0,
        },
    )


def best() -> ConfigDict:
    """`small` on SigLIP's photo features and MiniLM's reading of the context, with copying."""
    config = small()
    config.sentences = sections.pretrained_section(sections.MINILM)
    config.model.update(head_width=256, head_dropout=0.3, copy=True)
    config.backbone.name = sections.SIGLIP
    return config


def smoke() -> ConfigDict:
    return sections.changed(
        small(),
        {
            **sections.SMOKE,
            **sections.SMOKE_TRANSFORMER,
            "model.decoder_layers": 1,
            "model.photo_dropout": 0.1,
            "train.batch_size": 32,
            "train.steps": 240,
            "train.eval_every": 120,
            "train.checkpoint_every": 80,
            "train.learning_rate": 1e-2,
            "decoding.max_length": 20,
            "decoding.guidance": 0.0,
            "decoding.repeat_penalty": 0.0,
        },
    )


def get_config(variant: str = "small") -> ConfigDict:
    return sections.choose({"paper": paper, "small": small, "best": best, "smoke": smoke}, variant)
