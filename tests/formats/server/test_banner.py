"""Text above a saved response. The response is synthetic."""

import pytest

from genera_numeri.findings import InputError
from genera_numeri.formats import registry

RESPONSE = '{"timings": {"predicted_n": 10, "predicted_ms": 500, "predicted_per_second": 20}}\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "banner", ["[10:00] run 3\n\n", "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n"]
)
def test_a_banner_is_passed_over(tmp_path, banner, encoding):
    path = tmp_path / "response.json"
    path.write_bytes((banner + RESPONSE).encode(encoding))
    assert {v.name: v.value for v in registry.read([path]).values} == {"plain": 20, "tokens": 10}


@pytest.mark.parametrize(
    "lost",
    [RESPONSE[20:], "20}}\n", "curl: (52) Empty reply from server\n", "HTTP/1.1 503 Busy\n\n"],
)
def test_a_lost_response_is_no_banner(tmp_path, lost):
    path = tmp_path / "response.json"
    path.write_text(lost + RESPONSE)
    with pytest.raises(InputError) as caught:
        registry.read([path])
    assert [(f.code, f.line) for f in caught.value.findings] == [("response-invalid", 1)]
