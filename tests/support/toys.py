"""Tiny models with random weights, and a small chat template of our own for each dialect."""

import random
import struct
from pathlib import Path

import zsmith
from zsmith_cli.pull import convert

CONTROL = [
    "<s>",
    "<|im_start|>",
    "<|im_end|>",
    "[TOOL_CALLS]",
    "[ARGS]",
    "[CALL_ID]",
    "<|python_tag|>",
    "<|tool_call_start|>",
    "<|tool_call_end|>",
]
USER_DEFINED = [
    "<tool_call>",
    "</tool_call>",
    "<think>",
    "</think>",
    "<|tool_call>",
    "<tool_call|>",
]
USER_DEFINED += ['<|"|>', "<function", "</function>", "<param", "</param>"]
FRAME = """{% macro gemma(x) %}{% if x is string %}<|"|>{{ x }}<|"|>{% elif x is mapping %}{{ "{" }}
{%- for k, v in x | dictsort %}{{ k }}:{{ gemma(v) }}{{ "," if not loop.last }}{% endfor %}}
{%- elif x is iterable %}[{% for v in x %}{{ gemma(v) }}{{ "," if not loop.last }}{% endfor %}]
{%- else %}{{ x | tojson }}{% endif %}{% endmacro %}
{{- bos_token }}{% if tools %}<|im_start|>tools
{{ tools | map(attribute="function") | list | tojson }}<|im_end|>
{% endif %}
{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}
{%- for call in m.tool_calls %}{% set f = call.function %}CALL{% endfor %}<|im_end|>
{% endfor %}<|im_start|>assistant
{{ "<think>" if enable_thinking }}"""
AS_JSON = '{"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }}}'
CALLS = {
    "hermes": '{{ "\\n" if not loop.first }}<tool_call>\n' + AS_JSON + "\n</tool_call>",
    "generic": '{{ "<tool_call>[" if loop.first else ", " }}'
    + AS_JSON
    + '{{ "]</tool_call>" if loop.last }}',
    "xml": '{{ "\\n" if not loop.first }}<tool_call>\n<function={{ f.name }}>\n'
    "{% for k, v in f.arguments | items %}<parameter={{ k }}>\n"
    "{{ v | tojson if v is iterable and v is not string else v }}\n</parameter>\n"
    "{% endfor %}</function>\n</tool_call>",
    "minicpm5": '{{ "\\n" if not loop.first }}<function name="{{ f.name }}">'
    '{% for k, v in f.arguments | items %}<param name="{{ k }}">'
    '{{ "<![CDATA[" ~ v ~ "]]>" if v is string and ("<" in v or "&" in v or "\\n" in v) else v }}'
    "</param>{% endfor %}</function>",
    "lfm2": '{{ "<|tool_call_start|>[" if loop.first else ", " }}{{ f.name }}('
    "{% for k, v in f.arguments | items %}{{ k }}="
    """{{ "'" ~ v ~ "'" if v is string else v | tojson if v is mapping else v }}"""
    '{{ ", " if not loop.last }}{% endfor %}){{ "]<|tool_call_end|>" if loop.last }}',
    "gemma4": "<|tool_call>call:{{ f.name }}{{ gemma(f.arguments) }}<tool_call|>",
    "llama3": AS_JSON.replace('"arguments"', '"parameters"'),
    "mistral": "[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}",
    "mistral-id": "[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ call.id }}[ARGS]{{ f.arguments | tojson }}",
    "mistral-list": '{{ "[TOOL_CALLS][" if loop.first else ", " }}'
    + AS_JSON
    + '{{ "]" if loop.last }}',
}
TEMPLATES = {name: FRAME.replace("CALL{%", call + "{%") for name, call in CALLS.items()}
ATTENTION = dict.fromkeys(["attn_q", "attn_k", "attn_v", "attn_output"], (32, 32))
ATTENTION.update(dict.fromkeys(["ffn_gate", "ffn_up", "ffn_down"], (32, 32)), ffn_norm=(32,))
SSM = {"ssm.conv_kernel": 4, "ssm.inner_size": 64, "ssm.state_size": 8, "ssm.time_step_rank": 4}
# Each architecture's own settings, and the shapes of a layer's tensors.
KINDS = {
    "llama": ({}, ATTENTION),
    "gemma2": (
        {"attention.sliding_window": 16},
        {**ATTENTION, "post_attention_norm": (32,), "post_ffw_norm": (32,)},
    ),
    "mamba": (
        {**SSM, "attention.head_count": 0, "feed_forward_length": 0},
        {"ssm_in": (128, 32), "ssm_conv1d": (64, 4), "ssm_conv1d.bias": (64,), "ssm_x": (20, 64)}
        | {"ssm_dt": (64, 4), "ssm_dt.bias": (64,), "ssm_a.": (64, 8), "ssm_d.": (64,)}
        | {"ssm_out": (32, 64)},
    ),
}


def vocabulary():
    """One token for each byte, spelled as GPT-2 does, and the families' special ones."""
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in plain]
    tokens = [
        *CONTROL,
        *USER_DEFINED,
        *map(chr, plain),
        *(chr(256 + n) for n in range(len(others))),
    ]
    kinds = [3] * len(CONTROL) + [4] * len(USER_DEFINED) + [1] * 257
    fields = {"model": "gpt2", "pre": "smollm", "tokens": [*tokens, "er"], "token_type": kinds}
    fields.update(merges=["e r"], bos_token_id=0, eos_token_id=2, add_bos_token=True)
    return {f"tokenizer.ggml.{key}": value for key, value in fields.items()}


def favouring_letters(embedding, tokens):
    """Or greedy noise would be white space, which is no answer, or end at once."""
    scales = [1 if token.isascii() and token.isalpha() else 0.1 for token in tokens]
    return [number * scales[index // 32] for index, number in enumerate(embedding)]


def toy_model(path, kind="llama", template=TEMPLATES["hermes"], **changes):
    settings = {"context_length": 4096, "embedding_length": 32, "block_count": 2}
    settings.update({"feed_forward_length": 32, "attention.head_count": 1, **KINDS[kind][0]})
    settings.update({"attention.layer_norm_rms_epsilon": 1e-5, **changes})
    metadata = {"general.architecture": kind, **vocabulary(), "tokenizer.chat_template": template}
    metadata.update({f"{kind}.{key}": value for key, value in settings.items()})
    shapes = {"token_embd": (len(metadata["tokenizer.ggml.tokens"]), 32), "output_norm": (32,)}
    layer = {"attn_norm": (32,), **KINDS[kind][1]}
    shapes.update({f"blk.{n}.{name}": shape for n in range(2) for name, shape in layer.items()})
    dice, head, data = random.Random(1), b"", b""
    for name, shape in shapes.items():
        full = name.removesuffix(".") if name.endswith((".", ".bias")) else name + ".weight"
        head += convert.packed_string(full)
        head += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], 0, len(data))
        numbers = [dice.gauss(0, 0.4) for _ in range(shape[0] * [*shape, 1][1])]
        numbers = [-abs(x) / 20 for x in numbers] if "ssm_a" in name else numbers
        if name == "token_embd":
            numbers = favouring_letters(numbers, metadata["tokenizer.ggml.tokens"])
        data += struct.pack(f"<{len(numbers)}f", *numbers)
    pairs = (convert.packed_string(k) + convert.packed_value(v) for k, v in metadata.items())
    head = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(metadata)) + b"".join(pairs) + head
    Path(path).write_bytes(head + bytes(-len(head) % 32) + data)
    return path


def loaded_scheduler():
    config = zsmith.Config()
    options = zsmith.open_model(zsmith.choose_model(config), config).options
    return zsmith.shared_scheduler(options, zsmith.CancelToken())


def loaded_engine():
    return loaded_scheduler().engine


def watched_batches():
    """A list that gets each batch from now on, as the tokens of each slot in it."""
    context, batches = loaded_engine().context, []
    evaluate = context.evaluate

    def watched(inputs):
        batches.append([list(one.tokens) for one in inputs])
        return evaluate(inputs)

    context.evaluate = watched
    return batches


def put_in_its_mouth(*texts):
    """Makes these the model's own first choices, one text for each reply, and then an end."""
    engine, replies, waiting = loaded_engine(), list(texts), []
    end, begin = engine.api.vocab_eos(engine.vocab), zsmith.Generation.__init__

    def start(self, engine, plan, *more):
        waiting[:] = engine.tokenize(replies.pop(0), control_tokens=True)
        zsmith.Generation.__init__ = start if replies else begin
        begin(self, engine, plan._replace(batches_fixed_text=False), *more)

    zsmith.Generation.__init__ = start
    zsmith.Judge.chances = lambda *_: {}  # a toy's judgement is noise
    zsmith.Sampler.propose = lambda _, row: waiting.pop(0) if waiting else end
