"""What `config.data.missing_photos` does with a photo that is absent or damaged."""

import logging
from collections.abc import Sequence

import numpy as np

from imagechat_jax.errors import UserError

_log = logging.getLogger(__name__)


def kept(
    names: Sequence[str],
    present: Sequence[bool] | np.ndarray,
    policy: str,
    what: str,
    needed: bool = True,
    affected: str = "",
) -> np.ndarray:
    """Returns which photos' examples stay: all for "mask", and those `present` for "skip".

    "refuse" raises. So does any policy if photos are `needed` and none is present.
    `what` is such as "test photos in DIR", and `affected` such as " in 6 turns".
    """
    present = np.asarray(present, bool)
    if present.all():
        return present
    count = f"{(~present).sum():,} of the {len(names):,} {what} are missing or damaged"
    told = f"{count}, such as {names[int(present.argmin())]}."
    remedy = "Put them there, or name their folder with --images (--config.data.images in train)."
    if needed and not present.any():
        raise UserError(f"{told} {remedy}")
    if policy == "refuse":
        raise UserError(
            f"{told} {remedy} To go on without them, give --missing_photos=mask or skip "
            "(--config.data.missing_photos in train)."
        )
    _log.warning("%s They are %s%s.", told, "masked" if policy == "mask" else "skipped", affected)
    return present | (policy == "mask")
