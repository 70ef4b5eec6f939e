"""Image-Chat's retrieval model, TransResNet-RET, which picks each reply from an index."""

from imagechat_jax.registry import register

register("task", "retrieval")(f"{__name__}.task:Retrieval")
register("task", "sentence_retrieval")(f"{__name__}.sentence_task:SentenceRetrieval")
register("task", "pretrain")(f"{__name__}.task:Pretrain")
register("preset", "retrieval")(f"{__name__}.presets:get_config")
register("preset", "pretrain")(f"{__name__}.pretrain_presets:get_config")
register("combiner", "sum")(f"{__name__}.model:SumCombiner")
register("combiner", "attention")(f"{__name__}.model:AttentionCombiner")
