"""TransResNet-RET."""

from ml_collections import ConfigDict

from imagechat_jax.core import sections


def paper() -> ConfigDict:
    """MM-Sum with separate text encoders, at the paper's sizes and with its author's recipe."""
    config = sections.dialogue_config("retrieval")
    config.model = {
        "width": 500,
        "encoder": sections.transformer_section(),
        "share_encoders": False,
        "text_dropout": 0.2,
        "project_text": True,
        "word_dropout": 0.0,
        "word_weights": False,
        "scale_words": False,
        "photo_layers": 2,
        "photo_dropout": 0.2,
        "photo_batch_norm": True,
        "style_dropout": 0.2,
        "style_batch_norm": True,
        "combiner": "sum",
        "attention": sections.transformer_section(layers=2, heads=4),
        "cosine_scale": 0.0,
    }
    del config.model.attention["width"], config.model.attention["dropout"]
    config.train = sections.train_section()
    config.index_replies = 1_000_000
    config.keep_replies = True
    return config


def small() -> ConfigDict:
    """For tens of thousands of turns, where weighted word vectors beat any depth."""
    return sections.changed(
        paper(),
        {
            "backbone.name": sections.RESNET_50,
            "text.pattern": "words",
            "text.lowercase": True,
            "text.prefix": 5,
            "model.width": 512,
            "model.encoder.width": 512,
            "model.encoder.heads": 8,
            "model.encoder.layers": 0,
            "model.share_encoders": True,
            "model.text_dropout": 0.1,
            "model.project_text": False,
            "model.word_dropout": 0.2,
            "model.word_weights": True,
            "model.scale_words": True,
            "model.photo_layers": 1,
            "model.photo_dropout": 0.5,
            "model.style_dropout": 0.1,
            "model.style_batch_norm": False,
            "model.cosine_scale": 10.0,
            "train.epochs": 6.0,
            "train.learning_rate": 3e-3,
            "train.schedule": "linear",
        },
    )


def best() -> ConfigDict:
    """MiniLM and SigLIP beside `small`'s word vectors."""
    config = small()
    config.task = "sentence_retrieval"
    config.sentences = sections.pretrained_section(sections.MINILM)
    config.model.update(head_width=1024, head_dropout=0.5, head_cosine_scale=22.0)
    config.photo_text = {
        "weight": 56.0,  # Calibrated on COCO. A valid split with photos refits it; 0 is off.
        "distil": 0,  # Fit a quick stand-in for SigLIP's text tower on this many replies.
    }
    return sections.changed(
        config,
        {
            "backbone.name": sections.SIGLIP,
            "train.epochs": 4.0,
            "train.learning_rate": 5e-3,
            "train.weight_decay": 0.3,
            "index_replies": 2000,  # SigLIP's text tower is slow on a CPU.
        },
    )


def smoke() -> ConfigDict:
    return sections.changed(
        small(),
        {
            **sections.SMOKE,
            **sections.SMOKE_TRANSFORMER,
            "model.width": 64,
            "model.attention.layers": 1,
            "model.attention.feed_forward": 64,
            "model.word_dropout": 0.05,
            "model.photo_dropout": 0.1,
            "train.learning_rate": 1e-2,
        },
    )


def get_config(variant: str = "small") -> ConfigDict:
    return sections.choose({"paper": paper, "small": small, "best": best, "smoke": smoke}, variant)
