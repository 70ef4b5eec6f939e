"""Customised image narratives: a model of several parts that asks itself about a photo."""

from imagechat_jax.registry import register

register("task", "regions")("imagechat_jax.systems.narrative.tasks.regions:Regions")
register("task", "describing")("imagechat_jax.systems.narrative.tasks.captions:Describing")
register("task", "answers")("imagechat_jax.systems.narrative.tasks.answers:Answers")
register("task", "attention")("imagechat_jax.systems.narrative.tasks.grounding:Attention")
register("task", "mentions")("imagechat_jax.systems.narrative.tasks.word_presence:Mentions")
register("task", "preference")("imagechat_jax.systems.narrative.tasks.preference:Preference")
register("preset", "narrative")("imagechat_jax.systems.narrative.presets:get_config")
