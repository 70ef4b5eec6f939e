"""What a request must pass before it reaches the page or the API."""

from typing import ClassVar

from imagechat_jax.core.guard import Guard
from imagechat_jax.web.service import MAX_PHOTO_BYTES

MAX_REQUEST_BYTES = 40_000_000  # The largest photo in base64, with a history or a profile.


class PageGuard(Guard):
    max_bytes, error_key = MAX_REQUEST_BYTES, "error"
    too_large = (
        f"The request is over {MAX_REQUEST_BYTES // 10**6} MB. "
        f"Shrink the photo to {MAX_PHOTO_BYTES // 10**6} MB or less."
    )
    headers: ClassVar = {
        "content-security-policy": (
            "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
            "img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        ),
        "cache-control": "no-store",
    }
