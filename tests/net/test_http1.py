"""Our reading of HTTP/1.1, with the standard library's as the judge."""

import http.client
import io
import random
from types import SimpleNamespace

import pytest

from zsmith import ProtocolError, ResponseReader, request_head

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: Chunked\r\n\r\n"
SOUND = [
    (OK + b"content-length: 5\r\nX:a\r\nx: b\r\n\r\nhe\r\no", True),
    (CHUNKED + b"2;note=1\r\nhe\r\nA\r\n0123\r\n6789\r\n0\r\nTrailer: x\r\n\r\n", True),
    (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204\r\n\r\n", True),
    (b"HTTP/1.1 404 Not Found\nContent-Length: 0\n\n", True),
    (OK + b"Connection: Close\r\nContent-Length: 2\r\n\r\nhi", False),
    (b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nhi", False),
    (OK + b"\r\nuntil the end", False),
    (OK + b"Content-Length: 2\r\n\r\nhi and more", False),
]


def read(data, step=10**9, method="GET"):
    pieces = (data[i : i + step] for i in range(0, len(data), step))
    reader = ResponseReader(lambda: next(pieces, b""), method)
    reader.read_head()
    return reader, b"".join(reader.body())


@pytest.mark.parametrize(("data", "reusable"), SOUND)
def test_it_reads_what_http_client_reads(data, reusable):
    judge = http.client.HTTPResponse(SimpleNamespace(makefile=lambda _: io.BytesIO(data)))
    judge.begin()
    expected = judge.status, judge.getheader("x"), judge.read()
    for step in (1, 2, 7, 10**9):
        reader, body = read(data, step)
        assert (reader.status, reader.headers.get("x"), body) == expected
    assert reader.leaves_connection_usable == reusable


def test_an_answer_to_head_has_no_body():
    assert read(OK + b"Content-Length: 9\r\n\r\n", method="HEAD")[1] == b""


@pytest.mark.parametrize("data", [SOUND[0][0], SOUND[1][0]])
def test_an_answer_that_is_cut_anywhere_is_an_error(data):
    for size in range(len(data)):
        pytest.raises(ProtocolError, read, data[:size])


@pytest.mark.parametrize(
    "data",
    [
        b"SSH-2.0\r\n",
        OK + b"Content-Length: -1\r\n\r\n",
        CHUNKED + b"0x2\r\nhi\r\n",
        CHUNKED + b"1\r\nhi\r\n0\r\n\r\n",
        OK + b"x" * 10**6,
        OK + b"a: b\r\n" * 10**5 + b"\r\n",
    ],
    ids=range(6),
)
def test_nonsense_is_an_error(data):
    pytest.raises(ProtocolError, read, data, 65536)


def test_damage_raises_nothing_else():
    dice, outcomes = random.Random(3), set()
    for _ in range(3000):
        data = bytearray(dice.choice(SOUND)[0])
        for _ in range(dice.randint(1, 3)):
            data[dice.randrange(len(data))] = dice.choice(b"\r\n :;0-f\xff\0")
        try:
            outcomes.add(type(read(bytes(data), dice.randint(1, 40))[1]))
        except ProtocolError:
            outcomes.add(ProtocolError)
    assert outcomes == {bytes, ProtocolError}


def test_a_header_cannot_smuggle_another():
    pytest.raises(ValueError, request_head, "GET", "/", {"X": "a\r\nHost: other"})
