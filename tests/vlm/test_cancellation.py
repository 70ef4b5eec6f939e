import contextlib
import contextvars

import pytest

from imagechat_jax import Chatbot
from imagechat_jax.core import cancellation
from imagechat_jax.pretrained import smolvlm_tiny
from imagechat_jax.systems.vlm import programs


@pytest.mark.slow
def test_a_reply_stops_between_steps_and_the_next_is_as_before(monkeypatch):
    bot = Chatbot(smolvlm_tiny.folder())
    expected, resume, steps = bot.reply(None, "", ["Hi."]), programs.resume, []

    def leave_at_once(*inputs):
        steps.append(inputs[-1])
        visitor.run(visit.close)
        return resume(*inputs)

    visit, visitor = contextlib.ExitStack(), contextvars.Context()
    visitor.run(visit.enter_context, cancellation.scope())
    with monkeypatch.context() as patch, pytest.raises(cancellation.Cancelled):
        patch.setattr(programs, "resume", leave_at_once)
        visitor.copy().run(bot.reply, None, "", ["Hi."])
    assert steps == [8] and bot.reply(None, "", ["Hi."]) == expected
