"""The errors that callers are expected to handle."""


class UserError(ValueError):
    """A mistake that the user can mend. The message names the place and the remedy."""


class PhotoError(UserError):
    """A photo that is absent, damaged, too large or not an image."""


class RefusalError(UserError):
    """The model will not or cannot respond to this input. Evaluation counts it as wrong."""


class StatementError(UserError):
    """A question and an answer that no rule turns into a sentence."""


class DiskError(UserError):
    """A disk that is full, read-only or closed to the user. Repeating the work resumes it."""

    def __init__(self, cause: object, place: object = None, other_remedy: str = "") -> None:
        self.cause = cause
        what = f"Cannot write {place}: {getattr(cause, 'strerror', '') or cause}"
        super().__init__(
            f"{what if place else cause}. Check the disk's free space and your access to it"
            f"{other_remedy}, then repeat the command."
        )
