"""The errors that callers are expected to handle."""


class UserError(ValueError):
    """A mistake that the user can mend. The message names the place and the remedy."""


class PhotoError(UserError):
    """A photo that is absent, damaged, too large or not an image."""


class StatementError(UserError):
    """A question and an answer that no rule turns into a sentence."""
