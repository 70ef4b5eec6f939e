"""The narratives paper's threshold: a question is open if no answer is more probable than it.

The variant is `paper`, `small`, `best` or `smoke`. Only the part that answers questions is
trained, once for each seed, and then it is scored at every threshold.
"""

from imagechat_jax import SweepRow, load_config

THRESHOLDS = (0.1, 0.2, 0.33, 0.5, 0.7, 0.9)  # The paper's is 0.33.
GROUPS = "parts.answers.top_probability"


def get_config(size="small"):
    config = load_config(f"narrative:{size}")
    config.parts = ("answers",)
    return config


def sweep(config):
    for threshold in THRESHOLDS:
        yield SweepRow(f"Open below {threshold}", {"narration.open_below": threshold})


def tables(config):
    def both(score):
        return {side.title(): f"{GROUPS}.{side}.{score}" for side in ("open", "closed")}

    return {
        "Share of the questions": {"Open": f"{GROUPS}.open.share"},
        "People who gave the commonest answer": both("human_agreement"),
        "The model's accuracy": both("accuracy"),
    }


def notes(config):
    yield "Yes/no questions are left out. Agreement is over the questions that have several answers"
    yield f"The photo features are those of {config.backbone.name}"
