import pytest


@pytest.fixture(scope="session")
def annotated():
    """The synthetic folder of annotated photos. Those from 225 to 256 are its test split."""
    from imagechat_jax.data.annotations import synthetic

    return synthetic.folder()


@pytest.fixture(scope="session")
def narrator(narrative_model):
    from imagechat_jax import Narrator

    return Narrator(narrative_model)


@pytest.fixture
def photo(annotated):
    return annotated / "images" / "230.png"
