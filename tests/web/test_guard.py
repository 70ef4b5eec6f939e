"""What the server refuses before any model is asked."""

import http.client

from imagechat_jax.web.middleware import MAX_REQUEST_BYTES


def test_an_oversized_request_is_refused_before_it_is_sent(chat_site):
    connection = http.client.HTTPConnection(chat_site.url.removeprefix("http://"), timeout=120)
    connection.request("POST", "/api/chat", headers={"Content-Length": str(10**11)})
    response = connection.getresponse()
    assert response.status == 413 and b"Shrink the photo to 25 MB" in response.read()
    connection.close()


def test_an_oversized_request_of_unstated_length_is_refused(chat_site):
    chunks = (bytes(MAX_REQUEST_BYTES // 40) for _ in range(41))
    assert chat_site.post("/api/chat", data=chunks).status_code == 413


def test_only_this_machines_names_reach_a_local_server(chat_site):
    for host, status in (("localhost:8000", 405), ("[::1]:8000", 405), ("another.test", 400)):
        response = chat_site.post("/api/models", headers={"Host": host})
        assert response.status_code == status
