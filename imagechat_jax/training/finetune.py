"""Fine-tuning: `finetune:MODEL` is that model's own config, set to go on gently from it."""

from ml_collections import ConfigDict

from imagechat_jax.core import configs, manifest
from imagechat_jax.training import locations


def get_config(model: str = "starter:retrieval") -> ConfigDict:
    config = manifest.config_of(manifest.read_manifest(locations.model_path(model)))
    config.init.update(model=model, weights="all")
    config.data.update(source="", images="")
    for part in configs.parts(config).values():
        train = part.train
        train.update(steps=0, epochs=8.0, eval_every=0, patience=4, schedule="linear", warmup=0.05)
        train.update(batch_size=min(train.batch_size, 64), learning_rate=train.learning_rate / 2)
    for task in configs.task_classes(config):
        task.adjust_for_fine_tuning(config)
    return config
