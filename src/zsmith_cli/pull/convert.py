"""Writing the safetensors of SmolLM2 or SmolLM3 as a GGUF file, with the standard library alone."""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from zsmith import ZsmithError

ALIGNMENT = 32
# ggml's tensor types
F32 = 0
BF16 = 30
# GGUF's token types
NORMAL_TOKEN = 1
CONTROL_TOKEN = 3
USER_DEFINED_TOKEN = 4
NO_ROPE_INTERVAL = 4  # llama.cpp leaves the rotary embedding out of SmolLM3's every fourth layer
TEMPLATE_FILE = "chat_template.jinja"
GGUF_VERSION = 3
# GGUF's types of values. Each type of a single number comes with its code for `struct`.
VALUE_TYPES = {bool: (7, "?"), int: (4, "I"), float: (6, "f")}
INT32_TYPE = 5
STRING_TYPE = 8
ARRAY_TYPE = 9
HEADER_SIZE_BYTES = 8  # a safetensors file starts with the size of its JSON header
LARGEST_HEADER = 100_000_000
# As in model.norm.weight and model.layers.3.mlp.up_proj.weight.
TENSOR_NAME = r"(?:model\.layers\.(?P<layer>\d+)\.)?(?P<name>.+)\.weight"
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


class Family(NamedTuple):
    """A kind of model that can be converted."""

    architecture: str  # llama.cpp's name, which also starts the keys of its hyperparameters
    pre_tokenizer: str
    quantization: str


# By the `model_type` and `vocab_size` of config.json. SmolLM3's tokenizer takes a word that is in
# its vocabulary whole, without merging, and `llama-bpe` is the pre-tokenizer that does the same.
FAMILIES = {
    ("llama", 49152): Family("llama", "smollm", "Q8_0"),
    ("smollm3", 128256): Family("smollm3", "llama-bpe", "Q4_K_M"),
}


class Tensor(NamedTuple):
    """A tensor under its GGUF name. `start` and `end` are offsets in the safetensors file."""

    name: str
    shape: list[int]
    start: int
    end: int

    @property
    def is_vector(self) -> bool:
        return len(self.shape) == 1

    @property
    def written_size(self) -> int:
        size = self.end - self.start
        return 2 * size if self.is_vector else size  # a vector is widened to F32


def family_of(config: dict[str, Any]) -> Family | None:
    """Return the family that a config.json describes, or None if it cannot be converted."""
    extras = ("rope_scaling", "attention_bias", "mlp_bias", "use_sliding_window")
    if any(config.get(key) for key in extras):
        return None
    dtype = config.get("torch_dtype") or config.get("dtype")
    if dtype != "bfloat16":
        return None
    if config.get("no_rope_layer_interval", NO_ROPE_INTERVAL) != NO_ROPE_INTERVAL:
        return None
    return FAMILIES.get((config.get("model_type", ""), config.get("vocab_size", 0)))


def convert(name: str, family: Family, sources: dict[str, Path], target: Path) -> None:
    """Write a BF16 GGUF. `sources` maps the repository's file names to their downloads."""
    config = json.loads(sources["config.json"].read_bytes())
    metadata = {
        **model_metadata(name, family, config),
        **tokenizer_metadata(family, config, sources),
    }
    shards = {}
    for file, path in sources.items():
        if file.endswith(".safetensors"):
            shards[path] = read_tensors(path)
    all_tensors = []
    for tensors in shards.values():
        all_tensors += tensors
    with target.open("wb") as output:
        write_header(output, metadata, all_tensors)
        for path, tensors in shards.items():
            with path.open("rb") as shard:
                for tensor in tensors:
                    shard.seek(tensor.start)
                    data = shard.read(tensor.end - tensor.start)
                    output.write(padding_after(output.tell()))
                    output.writelines(tensor_data(tensor, data, config))
        output.write(padding_after(output.tell()))


def padding_after(size: int) -> bytes:
    """Return the zeros that bring so many bytes up to a multiple of the alignment."""
    return bytes(-size % ALIGNMENT)


def model_metadata(name: str, family: Family, config: dict[str, Any]) -> dict[str, Any]:
    hyperparameters = {
        **{key: config[source] for key, source in HYPERPARAMETERS.items()},
        "attention.layer_norm_rms_epsilon": float(config["rms_norm_eps"]),
        "rope.freq_base": float(config["rope_theta"]),
        "rope.dimension_count": config["hidden_size"] // config["num_attention_heads"],
    }
    return {
        "general.architecture": family.architecture,
        "general.name": name,
        **{f"{family.architecture}.{key}": value for key, value in hyperparameters.items()},
    }


def tokenizer_metadata(
    family: Family, config: dict[str, Any], sources: dict[str, Path]
) -> dict[str, Any]:
    tokenizer = json.loads(sources["tokenizer.json"].read_bytes())
    ids = dict(tokenizer["model"]["vocab"])
    types = {}
    for added in tokenizer["added_tokens"]:
        ids[added["content"]] = added["id"]
        types[added["content"]] = CONTROL_TOKEN if added["special"] else USER_DEFINED_TOKEN
    tokens = sorted(ids, key=ids.__getitem__)
    merges = []
    for merge in tokenizer["model"]["merges"]:  # each is "a b" or ["a", "b"]
        merges.append(merge if isinstance(merge, str) else " ".join(merge))
    metadata = {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": family.pre_tokenizer,
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [types.get(token, NORMAL_TOKEN) for token in tokens],
        "tokenizer.ggml.merges": merges,
        "tokenizer.ggml.bos_token_id": config["bos_token_id"],
        "tokenizer.ggml.eos_token_id": config["eos_token_id"],
        "tokenizer.ggml.add_bos_token": False,
    }
    if template := chat_template(sources):
        metadata["tokenizer.chat_template"] = template
    return metadata


def chat_template(sources: dict[str, Path]) -> str:
    if TEMPLATE_FILE in sources:
        return sources[TEMPLATE_FILE].read_text(encoding="utf-8")
    template = json.loads(sources["tokenizer_config.json"].read_bytes()).get("chat_template")
    return template if isinstance(template, str) else ""


def read_tensors(shard: Path) -> list[Tensor]:
    """List the tensors of one safetensors file, under their GGUF names."""
    with shard.open("rb") as file:
        (size,) = struct.unpack("<Q", file.read(HEADER_SIZE_BYTES))
        entries = json.loads(file.read(min(size, LARGEST_HEADER)))
    entries.pop("__metadata__", None)
    data_start = HEADER_SIZE_BYTES + size
    tensors = []
    for source, entry in entries.items():
        name = gguf_tensor_name(source)
        if not name or entry["dtype"] != "BF16":
            raise ZsmithError(f"Cannot convert the tensor {source}. Pull a GGUF of this model.")
        start, end = entry["data_offsets"]
        tensors.append(Tensor(name, entry["shape"], data_start + start, data_start + end))
    return tensors


def gguf_tensor_name(source: str) -> str | None:
    """Translate a tensor's name in safetensors, or return None if it is unknown."""
    found = re.fullmatch(TENSOR_NAME, source)
    if not found or found["name"] not in TENSOR_NAMES:
        return None
    name = TENSOR_NAMES[found["name"]]
    if found["layer"]:
        return f"blk.{found['layer']}.{name}.weight"
    return f"{name}.weight"


def write_header(output: BinaryIO, metadata: dict[str, Any], tensors: list[Tensor]) -> None:
    output.write(b"GGUF" + struct.pack("<IQQ", GGUF_VERSION, len(tensors), len(metadata)))
    for key, value in metadata.items():
        output.write(packed_string(key) + packed_value(value))
    offset = 0
    for tensor in tensors:
        sizes = tensor.shape[::-1]
        kind = F32 if tensor.is_vector else BF16
        output.write(packed_string(tensor.name))
        output.write(struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, kind, offset))
        offset += tensor.written_size + len(padding_after(tensor.written_size))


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
    """Yield a tensor's bytes as llama.cpp wants them."""
    if tensor.is_vector:  # llama.cpp wants norms in F32, of which BF16 is the upper half
        wide = bytearray(2 * len(data))
        wide[2::4] = data[0::2]
        wide[3::4] = data[1::2]
        yield bytes(wide)
    elif tensor.name.endswith(("attn_q.weight", "attn_k.weight")):
        # Its rotary embedding pairs neighbouring rows; safetensors pair the halves of a head.
        head = config["hidden_size"] // config["num_attention_heads"]
        width = len(data) // tensor.shape[0]
        for row in range(tensor.shape[0]):
            head_start = row - row % head
            pair, half = divmod(row % head, 2)
            source = head_start + half * head // 2 + pair
            yield data[source * width : (source + 1) * width]
    else:
        yield data
