"""SmolVLM as the trainer sees it: a module over the batches that `rows.pack` lays out."""

import dataclasses

import einops
import jax
import jax.numpy as jnp

from imagechat_jax.nn.layers import Batch
from imagechat_jax.pretrained import llama, smolvlm

_500M = smolvlm.Config(
    smolvlm.TowerSizes(768, 3072, 12, 12, image_size=512, patch_size=16),
    llama.Sizes(49280, 960, 2560, 32, 15, 5, 64, 8192, rms_norm_eps=1e-5, rope_theta=100000),
    scale_factor=4,
    image_token_id=49190,
    longest_edge=2048,
)
_256M = dataclasses.replace(
    _500M, decoder=llama.Sizes(49280, 576, 1536, 30, 9, 3, 64, 8192, 1e-5, 100000)
)
# For compiling without a download.
PUBLISHED_SIZES = {
    "HuggingFaceTB/SmolVLM-256M-Instruct": _256M,
    "HuggingFaceTB/SmolVLM-500M-Instruct": _500M,
    "HuggingFaceTB/SmolVLM2-500M-Video-Instruct": _500M,
}


class Tuned(smolvlm.SmolVLM):
    """Returns each target's log-probability [B, T], and 0 at the other tokens.

    A batch has `photo_tokens` [B, P, tokens_per_tile, D] or, if the tower trains too, `tiles`
    [B, P, side, side, 3].
    """

    def setup(self) -> None:
        super().setup()
        self.tower = smolvlm.Tower(self.config, self.dtype)

    def __call__(self, batch: Batch) -> jax.Array:  # type: ignore[override]
        if "tiles" in batch:
            tokens = self.tower(einops.rearrange(batch["tiles"], "b p y x c -> (b p) y x c"))
        else:
            tokens = batch["photo_tokens"].astype(jnp.float32)
        tokens = tokens.reshape(len(batch["ids"]), -1, tokens.shape[-1])
        ids = jnp.where(batch["ids"] < 0, self.config.image_token_id, batch["ids"])
        is_target = (batch["weights"] > 0) & batch["mask"][:, None]
        rows = smolvlm.Rows(ids, batch["ends"], batch["positions"], is_target, tokens)
        return super().__call__(rows)
