"""The built-in plug-ins. Each folder registers its tasks and presets when it is imported."""

from imagechat_jax.registry import register

register("encoder", "toy")("imagechat_jax.pretrained.photo_encoders:Toy")
register("preset", "finetune")("imagechat_jax.training.finetune:get_config")
