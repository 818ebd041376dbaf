"""Writing SmolLM2's safetensors as a GGUF file, with the standard library alone."""

from __future__ import annotations

import json
import mmap
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from zsmith import ZsmithError

ALIGNMENT = 32
F32, BF16 = 0, 30  # ggml's tensor types
NORMAL_TOKEN, CONTROL_TOKEN = 1, 3
VALUE_TYPES = {bool: (7, "?"), int: (4, "I"), float: (6, "f")}
STRING_TYPE, ARRAY_TYPE, INT32_TYPE = 8, 9, 5
TENSOR_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}
HYPERPARAMETERS = {
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "block_count": "num_hidden_layers",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "vocab_size": "vocab_size",
}


class Tensor(NamedTuple):
    name: str
    shape: list[int]
    start: int
    end: int

    @property
    def is_vector(self) -> bool:
        return len(self.shape) == 1

    @property
    def written_size(self) -> int:
        return (self.end - self.start) * (2 if self.is_vector else 1)


def is_smollm2(config: dict[str, Any]) -> bool:
    """A plain Llama in BF16 with SmolLM's vocabulary: the one case that we can convert."""
    extras = any(config.get(key) for key in ("rope_scaling", "attention_bias", "mlp_bias"))
    precision = config.get("torch_dtype") or config.get("dtype")
    kind = config.get("model_type"), config.get("vocab_size"), precision
    return kind == ("llama", 49152, "bfloat16") and not extras


def convert(name: str, sources: dict[str, Path], target: Path) -> None:
    """`sources` maps the repository's file names to their downloads."""
    config, tokenizer, chat = (
        json.loads(sources[file].read_bytes())
        for file in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    metadata = {**model_metadata(name, config), **tokenizer_metadata(config, tokenizer, chat)}
    with sources["model.safetensors"].open("rb") as file, target.open("wb") as output:
        tensors = list(read_tensors(file))
        write_header(output, metadata, tensors)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as weights:
            for tensor in tensors:
                output.write(bytes(-output.tell() % ALIGNMENT))
                output.writelines(tensor_data(tensor, weights[tensor.start : tensor.end], config))
        output.write(bytes(-output.tell() % ALIGNMENT))


def model_metadata(name: str, config: dict[str, Any]) -> dict[str, Any]:
    return {
        "general.architecture": "llama",
        "general.name": name,
        **{f"llama.{key}": config[source] for key, source in HYPERPARAMETERS.items()},
        "llama.attention.layer_norm_rms_epsilon": float(config["rms_norm_eps"]),
        "llama.rope.freq_base": float(config["rope_theta"]),
        "llama.rope.dimension_count": config["hidden_size"] // config["num_attention_heads"],
    }


def tokenizer_metadata(
    config: dict[str, Any], tokenizer: dict[str, Any], chat: dict[str, Any]
) -> dict[str, Any]:
    added = {entry["content"]: entry["id"] for entry in tokenizer["added_tokens"]}
    ids = {**tokenizer["model"]["vocab"], **added}
    tokens = sorted(ids, key=ids.__getitem__)
    merges = [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
    template = chat.get("chat_template")
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [
            CONTROL_TOKEN if t in added else NORMAL_TOKEN for t in tokens
        ],
        "tokenizer.ggml.merges": merges,
        "tokenizer.ggml.bos_token_id": config["bos_token_id"],
        "tokenizer.ggml.eos_token_id": config["eos_token_id"],
        "tokenizer.ggml.add_bos_token": False,
        **({"tokenizer.chat_template": template} if isinstance(template, str) else {}),
    }


def read_tensors(file: BinaryIO) -> Iterator[Tensor]:
    (size,) = struct.unpack("<Q", file.read(8))
    entries = json.loads(file.read(min(size, 100_000_000)))
    entries.pop("__metadata__", None)
    for source, entry in entries.items():
        parts = re.fullmatch(r"(?:model\.layers\.(\d+)\.)?(.+)\.weight", source)
        if not parts or parts[2] not in TENSOR_NAMES or entry["dtype"] != "BF16":
            raise ZsmithError(f"Cannot convert the tensor {source}. Pull a GGUF of this model.")
        name = (f"blk.{parts[1]}." if parts[1] else "") + TENSOR_NAMES[parts[2]] + ".weight"
        start, end = (8 + size + offset for offset in entry["data_offsets"])
        yield Tensor(name, entry["shape"], start, end)


def write_header(output: BinaryIO, metadata: dict[str, Any], tensors: list[Tensor]) -> None:
    output.write(b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata)))
    for key, value in metadata.items():
        output.write(packed_string(key) + packed_value(value))
    offset = 0
    for tensor in tensors:
        sizes = tensor.shape[::-1]
        kind = F32 if tensor.is_vector else BF16
        output.write(packed_string(tensor.name))
        output.write(struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, kind, offset))
        offset += tensor.written_size + -tensor.written_size % ALIGNMENT


def packed_string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def packed_value(value: Any) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", STRING_TYPE) + packed_string(value)
    if not isinstance(value, list):
        kind, code = VALUE_TYPES[type(value)]
        return struct.pack("<I" + code, kind, value)
    if isinstance(value[0], str):
        head = struct.pack("<IIQ", ARRAY_TYPE, STRING_TYPE, len(value))
        return head + b"".join(map(packed_string, value))
    return struct.pack(f"<IIQ{len(value)}i", ARRAY_TYPE, INT32_TYPE, len(value), *value)


def tensor_data(tensor: Tensor, data: bytes, config: dict[str, Any]) -> Iterator[bytes]:
    if tensor.is_vector:  # llama.cpp wants norms in F32, of which BF16 is the upper half
        wide = bytearray(2 * len(data))
        wide[2::4], wide[3::4] = data[0::2], data[1::2]
        yield bytes(wide)
    elif tensor.name.endswith(("attn_q.weight", "attn_k.weight")):
        # Its rotary embedding pairs neighbouring rows; safetensors pair the halves of a head.
        head = config["hidden_size"] // config["num_attention_heads"]
        width = len(data) // tensor.shape[0]
        for row in range(tensor.shape[0]):
            source = row - row % head + row % head // 2 + row % 2 * head // 2
            yield data[source * width : (source + 1) * width]
    else:
        yield data
