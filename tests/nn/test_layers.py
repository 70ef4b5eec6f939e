import jax
import numpy as np

from imagechat_jax.nn.layers import StyleEncoder


def test_no_style_stays_small_if_training_always_had_one():
    batch = {"style": np.array([0, 1]), "mask": np.ones(2, bool)}

    def sizes(always_styled):
        encoder = StyleEncoder(2, 8, batch_norm=True, always_styled=always_styled)
        variables = encoder.init(jax.random.key(0), batch)
        variables["batch_stats"]["norm"]["var"] = np.array([0, 0.25, 0.25], np.float32)
        return np.linalg.norm(encoder.apply(variables, batch), axis=1)

    (none, styled), (blown_up, _) = sizes(True), sizes(False)
    assert none < styled < blown_up / 10
