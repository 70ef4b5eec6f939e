"""Image-Chat's generative model, TransResNet-GEN, which writes each reply."""

from imagechat_jax.registry import register

register("task", "generative")("imagechat_jax.systems.generative.task:Generative")
register("preset", "generative")("imagechat_jax.systems.generative.presets:get_config")
