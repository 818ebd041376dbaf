"""The ctypes shim to libllama.

llama.cpp passes its parameter structs by value and adds fields in their middle, so no layout is
copied from a header. Each struct is an oversized block of 32-bit words, taken from the library's
own defaults, and a field is found by the default values around it.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import re
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ....base.errors import ConfigError, ModelError
from ....base.records import Record
from ....system.console import CONSOLE

# A result, then the arguments. p pointer, s bytes, i int32, u uint32, l int64, f float, b bool,
# z size_t, v void, P a parameter struct, B llama_batch, C llama_sampler_chain_params,
# G ggml_init_params.
_LLAMA_FUNCTIONS = {
    "backend_init": "v",
    "log_set": "vpp",
    "print_system_info": "s",
    "model_default_params": "P",
    "context_default_params": "P",
    "model_quantize_default_params": "P",
    "model_quantize": "ussp",
    "model_load_from_file": "psP",
    "model_free": "vp",
    "model_get_vocab": "pp",
    "model_n_ctx_train": "ip",
    "model_n_layer": "ip",
    "model_meta_val_str": "ipspz",
    "model_has_decoder": "bp",
    "model_chat_template": "sps",
    "model_n_swa": "ip",
    "model_is_recurrent": "bp",
    "set_abort_callback": "vppp",
    "set_n_threads": "vpii",
    "state_get_size": "zp",
    "state_get_data": "zppz",
    "state_set_data": "zppz",
    "state_seq_get_size": "zpi",
    "state_seq_get_data": "zppzi",
    "state_seq_set_data": "zppzi",
    "init_from_model": "ppP",
    "free": "vp",
    "n_ctx": "up",
    "n_threads": "ip",
    "get_memory": "pp",
    "memory_seq_cp": "vpiiii",
    "memory_seq_pos_min": "ipi",
    "memory_seq_rm": "bpiii",
    "tokenize": "ipsipibb",
    "token_to_piece": "ipipiib",
    "vocab_n_tokens": "ip",
    "vocab_bos": "ip",
    "vocab_get_add_bos": "bp",
    "vocab_is_eog": "bpi",
    "vocab_get_attr": "ipi",
    "vocab_eos": "ip",
    "synchronize": "vp",
    "get_logits_ith": "ppi",
    "sampler_chain_default_params": "C",
    "sampler_chain_init": "pC",
    "sampler_chain_add": "vpp",
    "sampler_init_grammar": "ppss",
    "sampler_init_greedy": "p",
    "sampler_init_top_k": "pi",
    "sampler_init_top_p": "pfz",
    "sampler_init_min_p": "pfz",
    "sampler_init_temp": "pf",
    "sampler_init_dist": "pu",
    "sampler_sample": "ippi",
    "sampler_apply": "vpp",
    "sampler_accept": "vpi",
    "sampler_free": "vp",
}
_OPTIONAL_LLAMA_FUNCTIONS = {"model_is_hybrid": "bp", "n_ctx_seq": "up"}
# A library needs one of these two ways to evaluate a batch. The second is deprecated.
_BATCH_EXT_FUNCTIONS = {
    "process": "ipip",
    "batch_ext_init": "pp",
    "batch_ext_free": "vp",
    "batch_ext_clear": "vp",
    "batch_ext_add_token": "ipii",
    "batch_ext_set_pos": "bpip",
    "batch_ext_set_output_logits": "bpib",
}
_BATCH_FUNCTIONS = {"decode": "ipB"}
_GGML_FUNCTIONS = {
    "backend_load": "ps",
    "backend_load_all": "v",
    "backend_load_all_from_path": "vs",
    "backend_dev_count": "z",
    "backend_dev_get": "pz",
    "backend_dev_name": "sp",
    "backend_dev_description": "sp",
    "backend_dev_type": "ip",
    "backend_dev_memory": "vppp",
}
_LOG_LEVEL_ERROR = 4
# no_perf, op_offload and swa_full are on by default, and kv_unified, which follows them, is off.
_FLAGS_UP_TO_KV_UNIFIED = b"\1\1\1\0"
# vocab_only; in older builds use_mmap, maybe use_direct_io, and use_mlock; check_tensors; and then
# use_extra_bufts, which is on.
_FLAGS_UP_TO_REPACKING = rb"\x00(\x01[\x00\x01]?\x00)?\x00\x01"
_FAILED_ALLOCATION = r"(?i)out of (device |host )?memory|(failed|unable) to alloc|bad_alloc"


class Layout(Record):
    """Where each field that we write lies, in 32-bit words from the start of its struct."""

    n_gpu_layers: int
    n_threads: int  # n_threads_batch follows
    kv_unified: int  # in bytes; 0 if it was not found
    progress_callback: int = 0  # 0 if it was not found
    use_extra_bufts: int = 0  # in bytes; 0 if it was not found
    devices: int = 0
    n_ctx: int = 0
    n_batch: int = 1
    n_seq_max: int = 3
    quantize_nthread: int = 0
    quantize_ftype: int = 1


@functools.cache
def llama_structs() -> types.SimpleNamespace:
    import ctypes as c

    def struct(name: str, **fields: Any) -> Any:
        return type(name, (c.Structure,), {"_fields_": list(fields.items())})

    token = struct("llama_token_data", id=c.c_int32, logit=c.c_float, p=c.c_float)
    integers = c.POINTER(c.c_int32)
    return types.SimpleNamespace(
        params=struct("params", words=c.c_int32 * 256),
        batch=struct(
            "llama_batch",
            n_tokens=c.c_int32,
            token=integers,
            embd=c.c_void_p,
            pos=integers,
            n_seq_id=integers,
            seq_id=c.POINTER(integers),
            logits=c.POINTER(c.c_int8),
        ),
        chain_params=struct("llama_sampler_chain_params", no_perf=c.c_bool),
        token_data=token,
        token_data_array=struct(
            "llama_token_data_array",
            data=c.POINTER(token),
            size=c.c_size_t,
            selected=c.c_int64,
            sorted=c.c_bool,
        ),
        ggml_init_params=struct(
            "ggml_init_params", mem_size=c.c_size_t, mem_buffer=c.c_void_p, no_alloc=c.c_bool
        ),
    )


class Llama:
    """One loaded library. `api` and `ggml` have its functions, without their prefixes."""

    def __init__(self, path: str) -> None:
        import ctypes

        self.path = path
        self.backend_files: list[str] = []  # the loadable back ends that it has taken
        self.failed_start = ""  # why a GPU's back end has found no device
        self.on_error: Callable[[str], None] = lambda _error: None
        self._errors: collections.deque[str] = collections.deque(maxlen=3)
        try:
            self._libraries = [ctypes.CDLL(file) for file in _library_files(path)]
        except OSError as error:
            raise unusable_library(path, f"it cannot be loaded ({error})") from None
        self.has_batch_ext = all(self._find("llama_" + name) for name in _BATCH_EXT_FUNCTIONS)
        self.api = self.bind("llama_", self._signatures())
        self.layout = self._find_layout()
        self.ggml = self.bind("ggml_", _GGML_FUNCTIONS)
        log_function = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)
        self._log_callback = log_function(self._read_log)
        self.api.log_set(ctypes.cast(self._log_callback, ctypes.c_void_p), None)

    def _find(self, name: str) -> Any:
        return next((getattr(file, name) for file in self._libraries if hasattr(file, name)), None)

    def _signatures(self) -> dict[str, str]:
        optional = {
            name: signature
            for name, signature in _OPTIONAL_LLAMA_FUNCTIONS.items()
            if self._find("llama_" + name)
        }
        batches = _BATCH_EXT_FUNCTIONS if self.has_batch_ext else _BATCH_FUNCTIONS
        return {**_LLAMA_FUNCTIONS, **optional, **batches}

    def bind(self, prefix: str, signatures: Mapping[str, str]) -> types.SimpleNamespace:
        """Look functions up, and give each the types that its signature spells."""
        import ctypes as c

        structs = llama_structs()
        kinds: dict[str, Any] = dict(p=c.c_void_p, s=c.c_char_p, i=c.c_int32, u=c.c_uint32)
        kinds.update(l=c.c_int64, f=c.c_float, b=c.c_bool, z=c.c_size_t, v=None)
        kinds.update(P=structs.params, B=structs.batch, C=structs.chain_params)
        kinds.update(G=structs.ggml_init_params)
        functions = types.SimpleNamespace()
        for name, signature in signatures.items():
            function = self._find(prefix + name)
            if function is None:
                raise unusable_library(self.path, f"it has no function {prefix}{name}")
            function.restype = kinds[signature[0]]
            function.argtypes = [kinds[letter] for letter in signature[1:]]
            setattr(functions, name, function)
        return functions

    def _find_layout(self) -> Layout:
        model_defaults = self.api.model_default_params()
        model = list(model_defaults.words[:24])
        defaults = self.api.context_default_params()
        context = list(defaults.words[:20])
        # Null pointers, n_gpu_layers (none, 999 or "all"), then split_mode, which is 1.
        layers = model.index(1) - 1 if 1 in model[:12] else -1
        if layers < 2 or layers % 2 or any(model[:layers]) or model[layers] not in (-1, 0, 999):
            raise unusable_library(self.path, "its model parameters have an unknown layout")
        # n_ctx, n_batch, n_ubatch and n_seq_max, and somewhere after them two thread counts of 4.
        threads = [i for i in range(4, len(context) - 1) if context[i : i + 2] == [4, 4]]
        sizes_fit = context[0] % 256 == 0 and context[1] >= context[2] >= 32 and context[3] == 1
        if len(threads) != 1 or not sizes_fit:
            raise unusable_library(self.path, "its context parameters have an unknown layout")
        flags = bytes(defaults).find(_FLAGS_UP_TO_KV_UNIFIED, 0, 256)
        kv_unified = flags + len(_FLAGS_UP_TO_KV_UNIFIED) - 1 if flags > 0 else 0
        # Three null pointers, of which the progress callback is the first, and then the flags.
        model_flags = next((word for word in range(layers + 8, 24, 2) if model[word]), 0)
        known = re.match(_FLAGS_UP_TO_REPACKING, bytes(model_defaults)[4 * model_flags :])
        if not (model_flags and known):
            return Layout(layers, threads[0], kv_unified)
        repacking = 4 * model_flags + known.end() - 1
        return Layout(layers, threads[0], kv_unified, model_flags - 6, repacking)

    def start(self, backend_files: Sequence[str] = ()) -> None:
        """Load these back ends, and make the library ready."""
        import ctypes

        for file in backend_files:
            if sys.platform == "win32":  # ggml would look for its DLLs in the working folder
                with contextlib.suppress(OSError):
                    self._libraries.append(ctypes.CDLL(file))
                    self.ggml.backend_load(os.fsencode(file))
            else:
                self.ggml.backend_load(os.fsencode(file))
        for file in sorted({*backend_files} - {*self.backend_files}):
            CONSOLE.warn_once(f"Going on without the back end {file}. Run `zsmith doctor`.")
        # Without a back end, llama.cpp would look for one in the working folder.
        if not self.ggml.backend_dev_count():
            raise unusable_library(
                self.path, "none of its ggml back ends was found, or none runs on this CPU"
            )
        self.api.backend_init()

    def _read_log(self, level: int, text: bytes | None, _user_data: object) -> None:
        if level == _LOG_LEVEL_ERROR and text:
            error = text.decode(errors="replace").strip()
            self._errors.append(error)
            self.on_error(error)
            if "failed to initialize" in error:
                self.failed_start = error.partition(": ")[2]
        elif loaded := re.search(rb"loaded \S+ backend from (.+)", text or b""):
            self.backend_files.append(os.path.abspath(os.fsdecode(loaded[1])))

    def has_lacked_memory(self) -> bool:
        """Say whether the last call failed for want of memory."""
        return any(re.search(_FAILED_ALLOCATION, error) for error in self._errors)

    def take_error(self) -> str:
        """Say why the last call failed, in the library's words, and forget it."""
        errors = list(self._errors)
        self._errors.clear()
        return errors[0].partition(": ")[2] if errors else "no reason given"

    def quantize(self, source: str, target: str, file_type: int) -> bool:
        import ctypes

        params = self.api.model_quantize_default_params()
        # nthread 0, a file type, then two tensor types that both default to "none".
        threads, default_type, output, embedding = params.words[:4]
        if threads or not 0 < default_type < 64 or output != embedding:
            raise unusable_library(self.path, "its quantize parameters have an unknown layout")
        params.words[self.layout.quantize_nthread] = os.cpu_count() or 1
        params.words[self.layout.quantize_ftype] = file_type
        paths = os.fsencode(source), os.fsencode(target)
        return bool(self.api.model_quantize(*paths, ctypes.byref(params)) == 0)


def _library_files(path: str) -> list[str]:
    """List the files to look functions up in. A DLL does not pass on those of the DLLs it uses."""
    ggml_files = ("ggml.dll", "ggml-base.dll") if sys.platform == "win32" else ()
    return [path, *(os.path.join(os.path.dirname(path), name) for name in ggml_files)]


class OutOfMemory(ModelError):
    """llama.cpp could not allocate the weights or a context."""


class UnusableLibrary(ConfigError):
    problem = ""  # the cause alone


def unusable_library(path: str, problem: str) -> UnusableLibrary:
    error = UnusableLibrary(
        f"Cannot use {path}: {problem}. Run `zsmith engine` or `zsinstall --local` to get one that "
        "works here, or set local.library to another build."
    )
    error.problem = problem
    return error
