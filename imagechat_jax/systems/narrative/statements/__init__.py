"""Rules that join a question and its answer in a declarative sentence."""

from imagechat_jax.systems.narrative.statements.convert import is_yes_no, replace_wh, to_statement

__all__ = ["is_yes_no", "replace_wh", "to_statement"]
