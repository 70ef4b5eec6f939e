"""Customised image narratives: a model of several parts that asks itself about a photo."""

from imagechat_jax.registry import register

register("task", "regions")(f"{__name__}.tasks.regions:Regions")
register("task", "describing")(f"{__name__}.tasks.captions:CaptionTask")
register("task", "answers")(f"{__name__}.tasks.answers:VqaTask")
register("task", "attention")(f"{__name__}.tasks.grounding:Grounding")
register("task", "mentions")(f"{__name__}.tasks.word_presence:WordPresence")
register("task", "preference")(f"{__name__}.tasks.preference:Preference")
register("preset", "narrative")(f"{__name__}.presets:get_config")
