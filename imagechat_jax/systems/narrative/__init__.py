"""Customised image narratives: a model of several parts that asks itself about a photo."""

from imagechat_jax.registry import register

register("task", "regions")("imagechat_jax.tasks.narrative.regions:Regions")
register("task", "describing")("imagechat_jax.tasks.narrative.describing:Describing")
register("task", "answers")("imagechat_jax.tasks.narrative.answers:Answers")
register("task", "attention")("imagechat_jax.tasks.narrative.attention:Attention")
register("task", "mentions")("imagechat_jax.tasks.narrative.mentions:Mentions")
register("task", "preference")("imagechat_jax.tasks.narrative.preference:Preference")
register("preset", "narrative")("imagechat_jax.presets.narrative:get_config")
