#!/usr/bin/env python3
"""Write a GGUF with random weights, and the vocabulary and chat template of a real SmolLM3.

full   has the real shape, so it costs what the real model does
tiny   costs next to nothing, so it shows the work that the host does for each token

Only the first 8 MB of the real file are read, so those are all that another machine needs.
"""

import argparse
import random
import struct
from pathlib import Path

F32, Q4_0, Q4_K, Q6_K = 0, 2, 12, 14
WEIGHTS_IN_A_BLOCK = {F32: 1, Q4_0: 32, Q4_K: 256, Q6_K: 256}
ALIGNMENT = 32
TEXT, LIST = 8, 9
VALUE_SIZES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
TINY = {
    "smollm3.block_count": 1,
    "smollm3.embedding_length": 32,
    "smollm3.feed_forward_length": 32,
    "smollm3.attention.head_count": 1,
    "smollm3.attention.head_count_kv": 1,
    "smollm3.rope.dimension_count": 32,
}


class Reader:
    def __init__(self, file):
        self.file = file

    def numbers(self, layout):
        return struct.unpack(layout, self.file.read(struct.calcsize(layout)))

    def text(self):
        return self.file.read(self.numbers("<Q")[0]).decode()

    def skip(self, kind):
        if kind == LIST:
            kind, count = self.numbers("<IQ")
            for _ in range(count):
                self.skip(kind)
        else:
            self.file.read(self.numbers("<Q")[0] if kind == TEXT else VALUE_SIZES[kind])

    def value(self):
        """Return a value as it is stored, with its type."""
        start = self.file.tell()
        self.skip(*self.numbers("<I"))
        size = self.file.tell() - start
        self.file.seek(start)
        return self.file.read(size)

    def tensor(self):
        name = self.text()
        shape = self.numbers(f"<{self.numbers('<I')[0]}Q")
        return name, shape, self.numbers("<IQ")[0]


def read_header(path):
    with path.open("rb") as file:
        reader = Reader(file)
        _, _, tensors, values = reader.numbers("<4sIQQ")
        metadata = {reader.text(): reader.value() for _ in range(values)}
        return metadata, [reader.tensor() for _ in range(tensors)]


def shrunk(metadata, tensors):
    """Keep one layer, and make every dimension 32 but that of the vocabulary."""
    metadata = {**metadata, **{key: struct.pack("<II", 4, value) for key, value in TINY.items()}}
    kept = []
    for name, shape, kind in tensors:
        if name.startswith("blk.0.") or not name.startswith("blk."):
            small = (32, shape[1]) if name == "token_embd.weight" else (32,) * len(shape)
            kept.append((name, small, F32 if kind == F32 else Q4_0))
    return metadata, kept


def random_block(kind, dice):
    """Return a block of weights around zero. Those of a norm are all one."""
    if kind == Q4_K:
        return struct.pack("<ee", 1e-4, 7.5e-4) + dice.randbytes(140)
    if kind == Q6_K:
        return dice.randbytes(208) + struct.pack("<e", 2e-5)
    if kind == Q4_0:
        return struct.pack("<e", 0.02) + dice.randbytes(16)
    return struct.pack("<f", 1)


def weights(shape, kind, dice):
    blocks = [random_block(kind, dice) for _ in range(4096)]
    count = shape[0] * [*shape, 1][1] // WEIGHTS_IN_A_BLOCK[kind]
    return b"".join(dice.choices(blocks, k=count))


def packed_text(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def write_model(source, target, is_tiny):
    metadata, tensors = shrunk(*read_header(source)) if is_tiny else read_header(source)
    dice = random.Random(1)
    head = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata))
    head += b"".join(packed_text(key) + value for key, value in metadata.items())
    data = bytearray()
    for name, shape, kind in tensors:
        head += packed_text(name)
        head += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, len(data))
        data += weights(shape, kind, dice)
        data += bytes(-len(data) % ALIGNMENT)
    with target.open("wb") as file:
        file.writelines([head, bytes(-len(head) % ALIGNMENT), data])
    return target


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("size", choices=["full", "tiny"])
    parser.add_argument("source", type=Path, help="SmolLM3-3B as Q4_K_M")
    parser.add_argument("target", type=Path)
    options = parser.parse_args()
    write_model(options.source, options.target, options.size == "tiny")
