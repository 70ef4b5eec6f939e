"""Image-Chat's retrieval model, TransResNet-RET, which picks each reply from an index."""

from imagechat_jax.registry import register

register("task", "retrieval")("imagechat_jax.systems.retrieval.task:Retrieval")
register("task", "sentence_retrieval")(
    "imagechat_jax.systems.retrieval.sentence_task:SentenceRetrieval"
)
register("task", "pretrain")("imagechat_jax.systems.retrieval.pretrain_task:Pretrain")
register("preset", "retrieval")("imagechat_jax.systems.retrieval.presets:get_config")
register("preset", "pretrain")("imagechat_jax.systems.retrieval.pretrain_presets:get_config")
