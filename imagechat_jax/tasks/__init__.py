"""Tasks: each says what its examples, model, loss and scores are."""

from imagechat_jax import registry
from imagechat_jax.tasks.base import Task


def task_class(name: str) -> type[Task]:
    return registry.lookup("task", name)
