import contextlib
import types

import pytest
import requests


@pytest.fixture(scope="session")
def serve():
    """Starts a server for some models. Its `get` and `post` take a path."""
    from imagechat_jax.core import network
    from imagechat_jax.web import server
    from imagechat_jax.web.service import Service

    def start(*models, cors=()):
        service = Service(models)
        url = stack.enter_context(server.running(service, network.listen(), cors))

        def send(method, path, **options):
            with requests.Session() as client:
                client.trust_env = False  # No proxy.
                request = requests.Request(method, url, **options).prepare()
                request.url = url + path  # As written: `..` and escapes are the server's to judge.
                return client.send(request, timeout=300)

        return types.SimpleNamespace(
            service=service,
            url=url,
            get=lambda path: send("GET", path),
            post=lambda path, **options: send("POST", path, **options),
        )

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture(scope="session")
def chat_site(serve, retriever):
    return serve(retriever)


@pytest.fixture(scope="session")
def photos(scenes):
    """Eight different photos."""
    return sorted((scenes / "images").iterdir())[:8]
