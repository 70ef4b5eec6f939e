"""Image-Chat's Table 2: the retrieval model's combiner, text encoders and image encoder.

The variant is `paper`, `small` or `smoke`. As in the paper, every row starts from the
pre-trained model that --config.init.model names; without one, the rows start from scratch.
"""

from imagechat_jax import SweepRow, load_config

# The paper's ResNeXt-IG-3.5B cannot be had, so each size has another as its stronger backbone.
STRONGER = {
    "paper": "timm/resnext101_32x32d.fb_wsl_ig1b_ft_in1k",
    "small": "google/siglip-base-patch16-224",
    "smoke": "toy",
}
WEAKER = {STRONGER["small"]: "timm/resnet50.a1_in1k", STRONGER["smoke"]: None}
RESNET_152 = "timm/resnet152.tv_in1k"


def get_config(size="small"):
    if size not in STRONGER:
        raise ValueError(f"the variant must be one of {', '.join(STRONGER)}")
    config = load_config(f"retrieval:{size}")
    config.backbone.name = STRONGER[size]
    config.init.weights = "reply_encoder"
    config.index_replies = 0
    if size == "small":  # At the paper's depth the combiner costs several times all the rest.
        config.model.attention.update(layers=1, feed_forward=256)
    return config


def sweep(config):
    weaker = WEAKER.get(config.backbone.name, RESNET_152)
    best = _modules("sum", shared=False)
    yield SweepRow("IR baseline", best, under="baselines.word overlap")
    for combiner, name in (("attention", "MM-Att"), ("sum", "MM-Sum")):
        yield SweepRow(
            f"{name}, separate, weaker backbone",
            {**_modules(combiner, shared=False), "backbone.name": weaker or config.backbone.name},
            needs=("photo",),
            skip="" if weaker else "The smoke size has one backbone",
        )
    yield SweepRow("MM-Sum, shared", _modules("sum", shared=True), needs=("history",))
    yield SweepRow("MM-Att, shared", _modules("attention", shared=True), needs=("history",))
    yield SweepRow("MM-Att, separate", _modules("attention", shared=False))
    yield SweepRow("MM-Sum, separate", best)
    if config.init.model:  # The paper has no such row.
        yield SweepRow("MM-Sum, separate, not pre-trained", {**best, "init.model": ""})


def _modules(combiner, shared):
    return {"model.combiner": combiner, "model.share_encoders": shared}


def tables(config):
    turns = {f"Turn {turn}": f"turns.{turn}.r@1" for turn in (1, 2, 3)}
    return {"Table 2: R@1 of 100": {**turns, "All": "r@1", "All, R@5": "r@5"}}


def notes(config):
    yield f"{config.backbone.name} stands in for the paper's ResNeXt-IG-3.5B"
    if weaker := WEAKER.get(config.backbone.name, RESNET_152):
        yield f"The weaker backbone is {weaker}, where the paper has ResNet-152"
    if not config.init.model:
        yield "The text encoders start from scratch, where the paper's are pre-trained on Reddit"
