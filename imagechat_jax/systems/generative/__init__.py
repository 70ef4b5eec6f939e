"""Image-Chat's generative model, TransResNet-GEN, which writes each reply."""

from imagechat_jax.registry import register

register("task", "generative")("imagechat_jax.tasks.generative:Generative")
register("preset", "generative")("imagechat_jax.presets.generative:get_config")
