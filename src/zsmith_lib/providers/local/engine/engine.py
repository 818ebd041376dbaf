"""A loaded model: its vocabulary, its chat template and its context."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

from ....base.errors import Cancelled, ModelError
from ....base.text import readable_size
from .abi import Llama, OutOfMemory
from .gguf import model_parts
from .layout import STRUCT_WORD_BYTES
from .machine import file_identity
from .options import EngineOptions
from .pages import releasing_pages
from .slots import LlamaContext

# A token's attributes.
CONTROL_ATTRIBUTE = 1 << 3
_USER_DEFINED_ATTRIBUTE = 1 << 4
STRIPS_AFTER_ATTRIBUTE = 1 << 8  # the tokenizer drops the white space that follows it
_SPECIAL_TOKEN = CONTROL_ATTRIBUTE | _USER_DEFINED_ATTRIBUTE


class Engine:
    """A model that llama.cpp has loaded.

    Any thread may ask about tokens. `context` belongs to the engine's own thread.
    """

    def __init__(self, llama: Llama, options: EngineOptions) -> None:
        self.llama = llama
        api = llama.api
        self.api = api
        self.model = load_model(llama, options)
        self.vocab = api.model_get_vocab(self.model)
        try:
            self.context = LlamaContext(llama, self.model, options)
        except BaseException:
            api.model_free(self.model)
            raise
        self.context_length = self.context.length
        self.identity = self._identity(options)
        self._in_use = threading.RLock()
        self._is_closed = False
        self.piece = functools.cache(self._read_piece)
        self.attributes = functools.cache(lambda token: int(self._ask(api.vocab_get_attr, token)))
        self.ends_reply = functools.cache(lambda token: bool(self._ask(api.vocab_is_eog, token)))

    def _identity(self, options: EngineOptions) -> str:
        """Describe all that a saved state depends on: the files and the options."""
        paths = [options.library, *self.llama.backend_files, options.model]
        files = " ".join(map(file_identity, paths))
        # A fitted length changes with the free memory, and most models' states do not.
        length = self.context_length if self.context.scales_positions else 0
        return f"{files} {options._replace(context_length=length, grows=True)}"

    @contextlib.contextmanager
    def _kept_open(self) -> Iterator[None]:
        """Keep `close` from freeing the model. Raises Cancelled if it already has."""
        with self._in_use:
            if self._is_closed:  # Python is exiting
                raise Cancelled
            yield

    def _ask(self, function: Any, *arguments: object) -> Any:
        """Call a function of the vocabulary, which `close` must not free meanwhile."""
        with self._kept_open():
            return function(self.vocab, *arguments)

    def tokenize(self, text: str, control_tokens: bool = False) -> list[int]:
        import ctypes

        data = text.encode()
        found = (ctypes.c_int32 * (len(data) + 8))()
        count = self._ask(
            self.api.tokenize, data, len(data), found, len(found), False, control_tokens
        )
        return found[: max(0, count)]

    def _read_piece(self, token: int) -> bytes:
        """Return a token's bytes, which may be part of a character."""
        import ctypes

        size = -self._ask(self.api.token_to_piece, token, None, 0, 0, True)
        buffer = ctypes.create_string_buffer(size)
        self._ask(self.api.token_to_piece, token, buffer, size, 0, True)
        return buffer.raw

    def is_special(self, token: int) -> bool:
        return bool(self.attributes(token) & _SPECIAL_TOKEN)

    def first_token(self) -> int | None:
        """Return the token that must start every prompt, if the model has one."""
        if not self._ask(self.api.vocab_get_add_bos):
            return None
        return int(self._ask(self.api.vocab_bos))

    def named_tokens(self) -> dict[str, str]:
        """Return the variables `bos_token` and `eos_token` for a chat template."""
        return {
            "bos_token": self._token_text(self._ask(self.api.vocab_bos)),
            "eos_token": self._token_text(self._ask(self.api.vocab_eos)),
        }

    def _token_text(self, token: int) -> str:
        if token < 0:  # the vocabulary has no such token
            return ""
        return self.piece(token).decode(errors="replace")

    def chat_template(self) -> str:
        """Return the GGUF's template for tools, or else its ordinary one."""
        with self._kept_open():
            template = self.api.model_chat_template
            found: bytes | None = template(self.model, b"tool_use") or template(self.model, None)
        return found.decode(errors="replace") if found else ""

    def close(self) -> None:
        """Free the model as Python exits. The run of a thread that still wants it is cancelled."""
        with self._in_use:
            self._is_closed = True
        self.context.close()
        self.api.model_free(self.model)


def load_model(llama: Llama, options: EngineOptions) -> int:
    """Load a model's weights, and return its handle."""
    import ctypes

    params = llama.api.model_default_params()
    params.words[llama.layout.n_gpu_layers] = options.gpu_layers
    no_devices = ctypes.c_void_p()
    if not options.gpu_layers:  # or llama.cpp would still send large batches to the GPU
        devices = ctypes.c_void_p.from_buffer(params, STRUCT_WORD_BYTES * llama.layout.devices)
        devices.value = ctypes.addressof(no_devices)
    if llama.layout.use_extra_bufts:
        memoryview(params).cast("B")[llama.layout.use_extra_bufts] = options.repacks
    parts = model_parts(options.model)
    with releasing_pages(params, llama.layout.progress_callback, parts):
        model = llama.api.model_load_from_file(os.fsencode(options.model), params)
    if not model and llama.has_lacked_memory():
        needed = readable_size(sum(map(os.path.getsize, parts)))
        raise OutOfMemory(
            f"{options.model} needs {needed} of memory for its weights, and less is free: "
            f"{llama.take_error()}. Close other programs, lower local.gpu.layers or choose a "
            "smaller model."
        )
    if not model:
        raise unloadable_model(options.model, llama.take_error())
    return int(model)


def unloadable_model(path: str, problem: str) -> ModelError:
    return ModelError(
        f"Cannot load {path}: {problem}. If it is truncated or damaged, fetch it again "
        "(`zsmith pull`); a new kind of model needs a newer llama.cpp (`zsmith engine --force`)."
    )
