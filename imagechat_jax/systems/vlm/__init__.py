"""A pretrained vision-language model, SmolVLM, used as it is or tuned."""

from imagechat_jax.registry import register

register("task", "vlm")(f"{__name__}.task:Vlm")
register("preset", "vlm")(f"{__name__}.presets:get_config")
