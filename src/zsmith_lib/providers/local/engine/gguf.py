"""GGUF files: their names, and a look at a header before llama.cpp allocates what it claims."""

from __future__ import annotations

import os
import re
import struct
from typing import BinaryIO

from ....base.files import names_in

_GGUF_TEXT = 8
_GGUF_LIST = 9
_GGUF_UINT64 = 10
# The size of each type of value, other than a text or a list.
_GGUF_SIZES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
_LARGEST_HEADER = 256_000_000
_MOST_ENTRIES = 100_000
_MOST_TEXTS = 5_000_000
_LONGEST_NAME = 1024
# A split model has the files NAME-00001-of-00003.gguf, NAME-00002-of-00003.gguf and so on.
_FIRST_GGUF_PART = r"(?s)(?P<name>.*)-00001-of-(?P<count>\d{5})\.gguf"
_LATER_GGUF_PART = r"-(?!00001)\d{5}-of-\d{5}\.gguf$"


def gguf_files(folder: str) -> list[str]:
    """Return the paths of the models in a folder. One that is split goes by its first part."""
    paths = []
    for name in names_in(folder):
        if name.startswith(".") or re.search(_LATER_GGUF_PART, name):
            continue
        if name.lower().endswith(".gguf"):
            paths.append(os.path.join(folder, name))
    return paths


def model_name(path: str) -> str:
    return re.sub(r"(?i)\.gguf$", "", os.path.basename(path))


def model_parts(path: str) -> list[str]:
    """List the files of a model that may be split, given its first."""
    split = re.fullmatch(_FIRST_GGUF_PART, path)
    if not split:
        return [path]
    name, count = split.groups()
    parts = (f"{name}-{number:05}-of-{count}.gguf" for number in range(1, int(count) + 1))
    return [part for part in parts if os.path.exists(part)]


class GgufHeader:
    """Reads the header of an open file, and trusts none of the sizes that it states."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._end = min(os.fstat(file.fileno()).st_size, _LARGEST_HEADER)
        self._texts_left = _MOST_TEXTS

    def tensor_sizes(self) -> dict[bytes, int]:
        """Return each tensor's bytes. Raises ValueError unless the header lies within the file."""
        _, version, tensors, values = self._numbers("<4sIQQ")
        if version not in (2, 3) or max(tensors, values) > _MOST_ENTRIES:
            raise ValueError("its header has an unknown version, or too many entries")
        for _ in range(values):
            self._skip(_GGUF_TEXT)  # the key
            (kind,) = self._numbers("<I")
            count = 1
            if kind == _GGUF_LIST:
                kind, count = self._numbers("<IQ")
            self._skip(kind, count)
        names = {}
        for _ in range(tensors):
            name = self._text()
            (dimensions,) = self._numbers("<I")
            self._skip(_GGUF_UINT64, dimensions)
            _, offset = self._numbers("<IQ")
            names[offset] = name
        data_size = os.fstat(self._file.fileno()).st_size - self._file.tell()
        starts = sorted(names)
        ends = [*starts[1:], data_size]  # each tensor ends where the next starts
        return {names[start]: end - start for start, end in zip(starts, ends)}

    def _text(self) -> bytes:
        (size,) = self._numbers("<Q")
        if size > _LONGEST_NAME:
            raise ValueError("its header is damaged")
        return self._file.read(size)

    def _skip(self, kind: int, count: int = 1) -> None:
        """Move past `count` values of one type."""
        if kind == _GGUF_TEXT:
            self._skip_texts(count)
        elif kind in _GGUF_SIZES:
            self._skip_bytes(_GGUF_SIZES[kind] * count)
        else:
            raise ValueError("its header is damaged")

    def _skip_texts(self, count: int) -> None:
        self._texts_left -= count
        if self._texts_left < 0:
            raise ValueError("its header is damaged")
        for _ in range(count):
            (size,) = self._numbers("<Q")
            self._skip_bytes(size)

    def _skip_bytes(self, size: int) -> None:
        if size > self._end or self._file.seek(size, os.SEEK_CUR) > self._end:
            raise ValueError("its header claims more than the file holds")

    def _numbers(self, layout: str) -> tuple[int, ...]:
        try:
            return struct.unpack(layout, self._file.read(struct.calcsize(layout)))
        except struct.error:
            raise ValueError("its header is cut off") from None
