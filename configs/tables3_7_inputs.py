"""Image-Chat's Tables 3 and 7: a model with each combination of photo, style and history.

The variant is a preset. `retrieval:SIZE` gives the left half of Table 3. `generative:SIZE` gives
its right half and Table 7, from the same runs. SIZE is `paper`, `small`, `best` or `smoke`.
"""

from imagechat_jax import SweepRow, load_config

RESNEXT = "timm/resnext101_32x32d.fb_wsl_ig1b_ft_in1k"
ROWS = {
    "Image only": ("photo",),
    "Style only": ("style",),
    "Dialogue history only": ("history",),
    "Style + dialogue": ("style", "history"),
    "Image + dialogue": ("photo", "history"),
    "Image + style": ("photo", "style"),
    "Style + dialogue + image": ("photo", "style", "history"),
}


def get_config(preset="retrieval:small"):
    config = load_config(preset)
    if preset.endswith(":paper"):
        config.backbone.name = RESNEXT
    if "index_replies" in config:
        config.index_replies = 0
    config.init.weights = "reply_encoder"  # For a pre-trained model given as config.init.model.
    return config


def sweep(config):
    for name, used in ROWS.items():
        yield SweepRow(name, {f"inputs.{x}": x in used for x in config.inputs}, needs=used)
    # A baseline is scored beside every model, and is the same beside each.
    baseline = "constant reply" if config.task == "generative" else "word overlap"
    style_only = {f"inputs.{x}": x == "style" for x in config.inputs}
    yield SweepRow(
        f"Baseline: {baseline}", style_only, needs=("style",), under=f"baselines.{baseline}"
    )


def tables(config):
    if config.task != "generative":
        return {"Table 3: R@1 of 100": _by_turn("r@1")}
    return {
        "Table 3: ROUGE-L": _by_turn("rouge_l_recall"),
        "Table 7: F1": _by_turn("f1"),
        "Table 7: BLEU-4": _by_turn("bleu4_sentence"),
        "Perplexity (not in the paper)": _by_turn("ppl"),
    }


def _by_turn(score):
    return {**{f"Turn {turn}": f"turns.{turn}.{score}" for turn in (1, 2, 3)}, "All": score}


def notes(config):
    yield f"{config.backbone.name} stands in for the paper's ResNeXt-IG-3.5B"
    if not config.init.model:
        yield "The text encoders start from scratch, where the paper's are pre-trained on Reddit"
