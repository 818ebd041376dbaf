"""The ctypes shim to libllama: its functions, its structs and its log."""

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
from ....system.console import CONSOLE
from .layout import Layout, params_layout

# A signature has a letter for the result, then one for each argument: see `_signature_types`.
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
_FAILED_ALLOCATION = r"(?i)out of (device |host )?memory|(failed|unable) to alloc|bad_alloc"


@functools.cache
def llama_structs() -> types.SimpleNamespace:
    """Return the ctypes of the library's structs. `params` stands for every parameter struct."""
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


def _signature_types() -> dict[str, Any]:
    """Return the ctype that each letter of a signature stands for."""
    import ctypes

    structs = llama_structs()
    return {
        "v": None,
        "p": ctypes.c_void_p,
        "s": ctypes.c_char_p,
        "i": ctypes.c_int32,
        "u": ctypes.c_uint32,
        "l": ctypes.c_int64,
        "z": ctypes.c_size_t,
        "f": ctypes.c_float,
        "b": ctypes.c_bool,
        "P": structs.params,
        "B": structs.batch,
        "C": structs.chain_params,
        "G": structs.ggml_init_params,
    }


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
        """Return the function of this name, or None if the library has none."""
        for library in self._libraries:
            if hasattr(library, name):
                return getattr(library, name)
        return None

    def _signatures(self) -> dict[str, str]:
        """Return the signatures of the functions that we use from this build of the library."""
        signatures = dict(_LLAMA_FUNCTIONS)
        for name, signature in _OPTIONAL_LLAMA_FUNCTIONS.items():
            if self._find("llama_" + name):
                signatures[name] = signature
        signatures.update(_BATCH_EXT_FUNCTIONS if self.has_batch_ext else _BATCH_FUNCTIONS)
        return signatures

    def bind(self, prefix: str, signatures: Mapping[str, str]) -> types.SimpleNamespace:
        """Look functions up, and give each the types that its signature spells."""
        kinds = _signature_types()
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
        try:
            return params_layout(self.api.model_default_params(), self.api.context_default_params())
        except ValueError as error:
            raise unusable_library(self.path, str(error)) from None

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
        for file in sorted(set(backend_files) - set(self.backend_files)):
            CONSOLE.warn_once(f"Going on without the back end {file}. Run `zsmith doctor`.")
        # Without a back end, llama.cpp would look for one in the working folder.
        if not self.ggml.backend_dev_count():
            raise unusable_library(
                self.path, "none of its ggml back ends was found, or none runs on this CPU"
            )
        self.api.backend_init()

    def _read_log(self, level: int, text: bytes | None, _user_data: object) -> None:
        """Note the errors and the loaded back ends that a line of the library's log names."""
        if not text:
            return
        if level == _LOG_LEVEL_ERROR:
            error = text.decode(errors="replace").strip()
            self._errors.append(error)
            self.on_error(error)
            if "failed to initialize" in error:
                self.failed_start = error.partition(": ")[2]
        elif loaded := re.search(rb"loaded \S+ backend from (.+)", text):
            self.backend_files.append(os.path.abspath(os.fsdecode(loaded[1])))

    def has_lacked_memory(self) -> bool:
        """Say whether the last call failed for want of memory."""
        return any(re.search(_FAILED_ALLOCATION, error) for error in self._errors)

    def take_error(self) -> str:
        """Say why the last call failed, in the library's words, and forget it."""
        errors = list(self._errors)
        self._errors.clear()
        if not errors:
            return "no reason given"
        _function, _, reason = errors[0].partition(": ")
        return reason

    def quantize(self, source: str, target: str, file_type: int) -> bool:
        """Write a quantized copy of a GGUF, and say whether that has worked."""
        import ctypes

        params = self.api.model_quantize_default_params()
        # nthread 0, a file type, then two tensor types that both default to "none".
        threads, default_type, output, embedding = params.words[:4]
        starts_as_known = threads == 0 and 0 < default_type < 64
        if not starts_as_known or output != embedding:
            raise unusable_library(self.path, "its quantize parameters have an unknown layout")
        params.words[self.layout.quantize_nthread] = os.cpu_count() or 1
        params.words[self.layout.quantize_ftype] = file_type
        paths = os.fsencode(source), os.fsencode(target)
        return bool(self.api.model_quantize(*paths, ctypes.byref(params)) == 0)


def _library_files(path: str) -> list[str]:
    """List the files to look functions up in. A DLL does not pass on those of the DLLs it uses."""
    files = [path]
    if sys.platform == "win32":
        folder = os.path.dirname(path)
        files += [os.path.join(folder, "ggml.dll"), os.path.join(folder, "ggml-base.dll")]
    return files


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
