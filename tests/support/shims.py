"""Real libraries with a few functions replaced, to stand for other builds and other machines."""

import shutil

from . import engines, execute, write


def with_kernels(names):
    flags = "".join(f"{name} = 1 | " for name in names)
    return f'const char *llama_print_system_info(void) {{return "CPU : {flags}";}}'


SLOW = with_kernels(["SSE3", "OPENMP"])
# It loads, and dies only when it computes, as a library for a newer CPU does.
FOR_ANOTHER_CPU = "int ggml_backend_graph_compute(void *b, void *g) {__builtin_trap();}"
# It needs ggml.h. Only weights in the buffer for AMX reach the faulty kernels.
BROKEN_AMX = """const char *ggml_backend_buft_name(void *type) {return "AMX";}
int ggml_backend_graph_compute(void *backend, struct ggml_cgraph *graph) {
    for (int node = 0; node < ggml_graph_n_nodes(graph); node++)
        if (ggml_graph_node(graph, node)->src[0]->buffer) *(volatile int *)0 = 0;
    return 0;
}"""
STALE = "void llama_backend_init(void) {}"
# Its one device is a CPU while the probe computes, and a GPU when the probe then describes it.
WITH_GPU = """static int type;
const char *llama_print_system_info(void) {type = 1; return "";}
int ggml_backend_dev_type(void *device) {return type;}"""


def shared_object(path, source, *options):
    compiler = engines.require(shutil.which("cc"), "a C compiler")
    code = write(path.with_suffix(".c"), source)
    done = execute(compiler, "-shared", "-fPIC", code, "-o", path, *options)
    assert done.returncode == 0, done.stderr
    code.unlink()
    return path


def shim(folder, real, source="", *, with_backends=True):
    """A libllama in this folder, which is the real one but for the functions in `source`."""
    links = ["-Wl,--no-as-needed", real, f"-Wl,-rpath,{real.parent}", "-ldl"]
    path = shared_object(folder / "libllama.so", source, *links)
    for backend in real.parent.glob("libggml-cpu*.so") if with_backends else ():
        shutil.copy(backend, folder)
    return path


def planted_backend(folder):
    """A file that ggml would take for a back end. Loading it makes the file that is returned."""
    proof = folder / "it-ran"
    source = "#include <stdio.h>\n__attribute__((constructor)) void run(void) "
    shared_object(folder / "libggml-cpu-x.so", source + f'{{fopen("{proof}", "w");}}')
    return proof


def with_a_gpu(folder, real, *, free=10**11, on_probe="", on_load=""):
    """A library whose CPU passes for a GPU with so many free bytes, but not to llama.cpp itself.

    `on_probe` is C that runs as its kernels are tried, and `on_load` as a model is loaded. Each
    load adds its layers, and whether it may use any device, to the file `loads` in the folder.
    """
    source = f"""#define _GNU_SOURCE
    #include <dlfcn.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #define REAL(name) ((typeof(&name))dlsym(dlopen("{real}", RTLD_NOW), #name))
    #define ERROR(text) ggml_log_internal(4, "%s\\n", text)
    void ggml_log_internal(int level, const char *format, ...);
    static int is_python(void *address) {{
        Dl_info caller;
        dladdr(address, &caller);
        return !strstr(caller.dli_fname, "/libggml") && !strstr(caller.dli_fname, "/libllama");
    }}
    int ggml_backend_dev_type(void *device) {{return is_python(__builtin_return_address(0));}}
    void ggml_backend_dev_memory(void *device, size_t *free, size_t *total) {{
        *free = {free};
        *total = 1000000000000;
    }}
    void *ggml_backend_alloc_ctx_tensors(void *context, void *backend) {{
        {on_probe}
        return REAL(ggml_backend_alloc_ctx_tensors)(context, backend);
    }}
    struct params {{void **devices; void *overrides; int layers; int rest[251];}};
    void *llama_model_load_from_file(const char *path, struct params p) {{
        FILE *log = fopen("{folder}/loads", "a");
        fprintf(log, "%d %s\\n", p.layers, p.devices && !*p.devices ? "none" : "any");
        fclose(log);
        {on_load}
        return REAL(llama_model_load_from_file)(path, p);
    }}"""
    return shim(folder, real, source)
