import json

import numpy as np
import pytest

from imagechat_jax import Profile, UserError
from imagechat_jax.narrative.profile import Choice

PROFILE = Profile((Choice.of("Who is it?", "Zoë", "net", np.array([0.5, -2.0])),))
STORED = {
    "format": "imagechat profile",
    "format_version": 1,
    "choices": [
        {"question": "Who is it?", "answer": "Zoë", "backbone": "net", "features": "ADgAwA=="}
    ],
}


def test_version_1_is_written_and_read(tmp_path):
    PROFILE.save(path := tmp_path / "new" / "me.json")
    assert json.loads(path.read_text()) == STORED
    assert Profile.load(path) == PROFILE
    assert Profile.load(path).choices[0].vector.tolist() == [0.5, -2.0]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (json.dumps(STORED)[:-9], "not valid JSON"),
        ("[]", "not an imagechat profile"),
        (json.dumps({**STORED, "format_version": 2}), "Upgrade"),
        (json.dumps({**STORED, "choices": None}), "no list"),
        (json.dumps({**STORED, "choices": [3]}), "choice 1"),
        (json.dumps(STORED).replace("ADgAwA==", "ADgA"), "choice 1"),
        (json.dumps(STORED).replace('"net"', "5"), "choice 1"),
    ],
)
def test_a_damaged_profile_is_named(text, named):
    with pytest.raises(UserError, match=f"me.json.*{named}"):
        Profile.from_json(text, "me.json")
