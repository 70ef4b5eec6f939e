"""Image-Chat's retrieval model, TransResNet-RET, which picks each reply from an index."""

from imagechat_jax.registry import register

register("task", "retrieval")("imagechat_jax.tasks.retrieval:Retrieval")
register("task", "sentence_retrieval")("imagechat_jax.tasks.sentence_retrieval:SentenceRetrieval")
register("task", "pretrain")("imagechat_jax.tasks.pretrain:Pretrain")
register("preset", "retrieval")("imagechat_jax.presets.retrieval:get_config")
register("preset", "pretrain")("imagechat_jax.presets.pretrain:get_config")
