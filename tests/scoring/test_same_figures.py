"""A model served by us and scored through its endpoint gets the figures that it gets directly."""

import pytest

from imagechat_jax import api, load_model
from imagechat_jax.core import network
from imagechat_jax.pretrained import smolvlm_tiny
from imagechat_jax.scoring import results
from imagechat_jax.web import server
from imagechat_jax.web.service import Service


@pytest.mark.slow
def test_the_endpoint_gives_the_same_outputs_and_figures(coco, tmp_path):
    model = load_model(smolvlm_tiny.folder(), precision="float32")
    options = {
        "parts": ["conversation"],
        "rows": ["ask", "openers", "facts", "narratives"],
        "limit": 2,
    }
    direct = api.evaluate(model, coco, output=tmp_path / "direct", **options)
    with server.running(Service([model]), network.listen()) as url:
        remote = api.evaluate(f"{url}/v1", coco, output=tmp_path / "remote", **options)
    ours, theirs = (results.read(tmp_path / name).records for name in ("direct", "remote"))
    assert len({record.output for record in ours}) > 2
    assert [record.output for record in theirs] == [record.output for record in ours]
    assert remote["rows"] == direct["rows"]
