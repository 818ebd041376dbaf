"""The ctypes shim to libllama.

llama.cpp passes its parameter structs by value and adds fields in their middle, so no layout is
copied from a header. Each struct is an oversized block of 32-bit words, taken from the library's
own defaults, and a field is found by the default values around it.
"""

from __future__ import annotations

import binascii
import collections
import contextlib
import functools
import os
import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from ...core.cancel import CancelToken, do_nothing
from ...core.errors import ConfigError
from ...core.files import write_atomically
from ...core.home import home_path
from ...core.process import Launch, child_environment, run_process

# A result, then the arguments. p pointer, s bytes, i int32, u uint32, f float, b bool, z size_t,
# v void, P a parameter struct, B llama_batch, C llama_sampler_chain_params.
_LLAMA_FUNCTIONS = {
    "backend_init": "v",
    "log_set": "vpp",
    "supports_gpu_offload": "b",
    "model_default_params": "P",
    "context_default_params": "P",
    "model_quantize_default_params": "P",
    "model_quantize": "ussp",
    "model_load_from_file": "psP",
    "model_free": "vp",
    "model_get_vocab": "pp",
    "model_n_ctx_train": "ip",
    "model_has_decoder": "bp",
    "model_chat_template": "sps",
    "model_n_swa": "ip",
    "set_abort_callback": "vppp",
    "state_seq_get_size": "zpi",
    "state_seq_get_data": "zppzi",
    "state_seq_set_data": "zppzi",
    "init_from_model": "ppP",
    "free": "vp",
    "n_ctx": "up",
    "n_batch": "up",
    "n_threads": "ip",
    "get_memory": "pp",
    "memory_clear": "vpb",
    "memory_seq_pos_min": "ipi",
    "memory_seq_rm": "bpiii",
    "tokenize": "ipsipibb",
    "token_to_piece": "ipipiib",
    "vocab_bos": "ip",
    "vocab_get_add_bos": "bp",
    "vocab_is_eog": "bpi",
    "vocab_get_attr": "ipi",
    "vocab_eos": "ip",
    "batch_get_one": "Bpi",
    "decode": "ipB",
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
_TRIAL_LOAD = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).llama_backend_init()"
_LOG_LEVEL_ERROR = 4


class Layout(NamedTuple):
    """Where each field that we write lies, in 32-bit words from the start of its struct."""

    n_gpu_layers: int
    n_threads: int  # n_threads_batch follows
    n_ctx: int = 0
    n_batch: int = 1
    quantize_nthread: int = 0
    quantize_ftype: int = 1
    batch_logits: int = 6  # counted in pointers


@functools.cache
def llama_structs() -> types.SimpleNamespace:
    import ctypes as c

    def struct(name: str, **fields: Any) -> Any:
        return type(name, (c.Structure,), {"_fields_": list(fields.items())})

    token = struct("llama_token_data", id=c.c_int32, logit=c.c_float, p=c.c_float)
    return types.SimpleNamespace(
        params=struct("params", words=c.c_int32 * 256),
        batch=struct("llama_batch", words=c.c_void_p * 32),
        chain_params=struct("llama_sampler_chain_params", no_perf=c.c_bool),
        token_data=token,
        token_data_array=struct(
            "llama_token_data_array",
            data=c.POINTER(token),
            size=c.c_size_t,
            selected=c.c_int64,
            sorted=c.c_bool,
        ),
    )


class Llama:
    """One probed library. `api` has its functions, without their `llama_` prefix."""

    def __init__(self, path: str) -> None:
        import ctypes

        self.path = path
        self._errors: collections.deque[str] = collections.deque(maxlen=3)
        _load_in_child_first(path)
        try:
            library = ctypes.CDLL(path)
        except OSError as error:
            raise unusable_library(path, f"it cannot be loaded ({error})") from None
        self.api = self._bind(library)
        self.layout = self._probe()
        log_function = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)
        self._log_callback = log_function(self._keep_error)
        self.api.log_set(ctypes.cast(self._log_callback, ctypes.c_void_p), None)
        _load_backends(library, path)
        self.api.backend_init()

    def _bind(self, library: Any) -> types.SimpleNamespace:
        import ctypes as c

        structs = llama_structs()
        kinds: dict[str, Any] = dict(p=c.c_void_p, s=c.c_char_p, i=c.c_int32, u=c.c_uint32)
        kinds.update(f=c.c_float, b=c.c_bool, z=c.c_size_t, v=None)
        kinds.update(P=structs.params, B=structs.batch, C=structs.chain_params)
        api = types.SimpleNamespace()
        for name, signature in _LLAMA_FUNCTIONS.items():
            function = getattr(library, "llama_" + name, None)
            if function is None:
                raise unusable_library(self.path, f"it has no function llama_{name}")
            function.restype, *arguments = (kinds[letter] for letter in signature)
            function.argtypes = arguments
            setattr(api, name, function)
        return api

    def _probe(self) -> Layout:
        model = list(self.api.model_default_params().words[:12])
        context = list(self.api.context_default_params().words[:20])
        # Null pointers, n_gpu_layers (none, 999 or "all"), then split_mode, which is 1.
        layers = model.index(1) - 1 if 1 in model else -1
        if layers < 0 or layers % 2 or any(model[:layers]) or model[layers] not in (-1, 0, 999):
            raise unusable_library(self.path, "its model parameters have an unknown layout")
        # n_ctx, n_batch and n_ubatch, and somewhere after them two thread counts of 4.
        threads = [i for i in range(3, len(context) - 1) if context[i : i + 2] == [4, 4]]
        sizes_fit = context[0] % 256 == 0 and context[1] >= context[2] >= 32
        if len(threads) != 1 or not sizes_fit:
            raise unusable_library(self.path, "its context parameters have an unknown layout")
        return Layout(layers, threads[0])

    def _keep_error(self, level: int, text: bytes | None, _user_data: object) -> None:
        if level == _LOG_LEVEL_ERROR and text:
            self._errors.append(text.decode(errors="replace").strip())

    def take_error(self) -> str:
        """Why the last call failed, in the library's words."""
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


@functools.cache
def load_llama(path: str) -> Llama:
    return Llama(path)


def unusable_library(path: str, problem: str) -> ConfigError:
    return ConfigError(
        f"Cannot use {path}: {problem}. Install a current llama.cpp (`zsinstall --local`), or "
        "set local.library to another build."
    )


def _load_in_child_first(path: str) -> None:
    """A truncated library, or one built for another CPU, kills whichever process loads it."""
    if problem := trial_problem(_TRIAL_LOAD, [path]):
        raise unusable_library(path, f"{problem}; it is damaged or built for another CPU")


def file_identity(path: str) -> str:
    facts = os.stat(path)
    return f"{os.path.realpath(path)} {facts.st_size} {facts.st_mtime_ns}"


def trial_problem(code: str, paths: list[str], check: Callable[[], object] = do_nothing) -> str:
    """Run `check` here and `code` in a child, once for these versions of the files."""
    identity = os.fsencode(" ".join(map(file_identity, paths)))
    stamp = home_path("cache", f"loaded-{binascii.crc32(identity):08x}.ok")
    if os.path.exists(stamp):
        return ""
    check()
    if not sys.executable or getattr(sys, "frozen", False):
        return ""
    command = [sys.executable, "-I", "-S", "-c", code, *paths]
    ending = run_process(Launch(command, child_environment()), 600, CancelToken()).code
    if ending not in (0, 1):  # 1 is an exception, which loading it here will show
        return "loading it hangs" if ending is None else f"loading it crashes (code {ending})"
    with contextlib.suppress(OSError):
        write_atomically(stamp, identity)
    return ""


def _load_backends(library: Any, path: str) -> None:
    """Some builds keep the CPU and GPU back ends in files of their own."""
    import ctypes

    folder = os.path.dirname(os.path.realpath(path))
    if sys.platform == "win32":  # a DLL does not pass on the symbols of those that it uses
        library = ctypes.CDLL(os.path.join(folder, "ggml.dll"))
    with contextlib.suppress(AttributeError):
        # Without a path, ggml would also load whatever lies in the working folder.
        for place in (folder, os.path.join(folder, "..", "bin")):
            if not library.ggml_backend_dev_count():
                library.ggml_backend_load_all_from_path(os.fsencode(place))
        if not library.ggml_backend_dev_count():
            _load_installed_backends(library, folder)
        if not library.ggml_backend_dev_count():
            raise unusable_library(path, "none of its ggml back ends was found")


def _load_installed_backends(library: Any, harmless_folder: str) -> None:
    """Only this call knows the folder that was compiled in, as Homebrew's is."""
    previous = os.getcwd()
    os.chdir(harmless_folder)
    try:
        library.ggml_backend_load_all()
    finally:
        os.chdir(previous)
