"""Image-Chat's generative model, TransResNet-GEN, which writes each reply."""

from imagechat_jax.registry import register

register("task", "generative")(f"{__name__}.task:Generative")
register("preset", "generative")(f"{__name__}.presets:get_config")
