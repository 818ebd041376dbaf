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
_HIDDEN_OR_LATER_PART = r"^\.|-(?!00001)\d{5}-of-\d{5}\.gguf$"


def gguf_files(folder: str) -> list[str]:
    """Return the paths of the models in a folder. One that is split goes by its first part."""
    names = (name for name in names_in(folder) if name.lower().endswith(".gguf"))
    models = (name for name in names if not re.search(_HIDDEN_OR_LATER_PART, name))
    return [os.path.join(folder, name) for name in models]


def model_name(path: str) -> str:
    return re.sub(r"(?i)\.gguf$", "", os.path.basename(path))


def model_parts(path: str) -> list[str]:
    """List the files of a model that may be split, given its first."""
    split = re.fullmatch(r"(?s)(.*)-00001(-of-(\d{5})\.gguf)", path)
    if not split:
        return [path]
    parts = (f"{split[1]}-{number:05}{split[2]}" for number in range(1, int(split[3]) + 1))
    return [part for part in parts if os.path.exists(part)]


class GgufHeader:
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
        starts = sorted(names)
        ends = [*starts[1:], os.fstat(self._file.fileno()).st_size - self._file.tell()]
        return {names[start]: end - start for start, end in zip(starts, ends)}

    def _text(self) -> bytes:
        (size,) = self._numbers("<Q")
        if size > _LONGEST_NAME:
            raise ValueError("its header is damaged")
        return self._file.read(size)

    def _skip(self, kind: int, count: int = 1) -> None:
        """Move past `count` values of one type."""
        is_text = kind == _GGUF_TEXT
        if is_text:
            self._texts_left -= count
        if self._texts_left < 0 or not (is_text or kind in _GGUF_SIZES):
            raise ValueError("its header is damaged")
        steps = count if is_text else 1  # each text has a length of its own
        for _ in range(steps):
            size = self._numbers("<Q")[0] if is_text else _GGUF_SIZES[kind] * count
            if size > self._end or self._file.seek(size, os.SEEK_CUR) > self._end:
                raise ValueError("its header claims more than the file holds")

    def _numbers(self, layout: str) -> tuple[int, ...]:
        try:
            return struct.unpack(layout, self._file.read(struct.calcsize(layout)))
        except struct.error:
            raise ValueError("its header is cut off") from None
