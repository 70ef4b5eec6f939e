import platform

import jax
import numpy as np
import pytest

from imagechat_jax.core import cpu_kernels, sharding


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Other CPUs keep XLA's choice.")
def test_the_options_take_products_from_ynnpack():
    def fusions(options):
        product = jax.jit(lambda x: x @ x.T, compiler_options=options)
        return product.lower(np.ones((600, 300), np.float32)).compile().as_text().count("__ynn")

    assert fusions(None) and not fusions(cpu_kernels.for_float32(sharding.make_mesh()))


def test_an_option_that_xla_does_not_know_is_left_out(monkeypatch):
    monkeypatch.setitem(cpu_kernels._EIGEN_PRODUCTS, "xla_cpu_dropped_option", 1)
    monkeypatch.setattr(cpu_kernels, "_are_known", cpu_kernels._are_known.__wrapped__)
    assert cpu_kernels.for_float32(sharding.make_mesh()) == {}
