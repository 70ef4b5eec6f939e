"""Next-utterance retrieval, whose reply encoder then starts either model."""

import numpy as np
from ml_collections import ConfigDict

from imagechat_jax.errors import UserError
from imagechat_jax.systems.retrieval.task import Retrieval
from imagechat_jax.training.dialogue_task import Turns


class Pretrain(Retrieval):
    def turns(self, split: str, data: ConfigDict) -> Turns | None:
        """Leaves out first turns, which have nothing to be predicted from."""
        turns = super().turns(split, data)
        if turns is None:
            return None
        later = np.flatnonzero(turns.corpus.turn > 1)
        if not len(later):
            raise UserError(
                f"Pre-training needs dialogues of two turns or more, and {split} has none."
            )
        return turns.take(later)
