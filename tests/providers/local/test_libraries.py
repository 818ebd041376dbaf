"""Finding, probing and loading libllama: which one is taken, and what is never loaded."""

import os
import sys

import pytest

import zsmith
from support import command, engines, python, shims, write
from support.shims import shared_object, shim
from support.toys import toy_model

SHORT = "-Dlocal.max.tokens=2", "-Dlocal.temperature=0", "-Dlocal.threads=1"
ANSWERED = "cut off at the output limit"


def found():
    return zsmith.find_libllama(zsmith.Config())


@pytest.fixture(autouse=True)
def no_other_library(monkeypatch):
    monkeypatch.setattr(zsmith, "_HOMEBREW_PREFIXES", [])
    monkeypatch.setattr(zsmith, "_OLLAMA_FOLDERS", [])


def test_where_the_library_is_looked_for(tuned, home, tmp_path, monkeypatch):
    write(tmp_path / "site/llama_cpp/__init__.py", "raise SystemExit('must not be imported')")
    write(tmp_path / "ollama/bin/ollama", "")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setenv("HOMEBREW_PREFIX", str(tmp_path / "brew"))
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))
    monkeypatch.setenv("PATH", f"{tmp_path}/ollama/bin:{os.environ['PATH']}")
    places = "ollama/lib/ollama", "conda/lib", "brew/lib", "site/llama_cpp/lib", home / "engine/lib"
    for place in places:
        path = shim(tmp_path / place, tuned)
        assert found() == str(path)


def test_the_best_library_that_works_is_taken(tuned, home, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setenv("HOMEBREW_PREFIX", str(tmp_path / "brew"))
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))
    shared_object(tmp_path / "site/llama_cpp/lib/libllama.so", shims.STALE)
    with pytest.raises(zsmith.ConfigError, match=r"llama_cpp/lib/libllama\.so: it has no function"):
        found()
    for place, source in [
        (home / "engine/lib", shims.SLOW),
        (tmp_path / "brew/lib", ""),
        (tmp_path / "conda/lib", shims.WITH_GPU),
    ]:
        path = shim(place, tuned, source)
        assert found() == str(path)


def test_without_gpu_layers_the_cpu_kernels_decide(tuned, home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOMEBREW_PREFIX", str(tmp_path / "brew"))
    with_gpu = shim(home / "engine/lib", tuned, shims.WITH_GPU)
    with_kernels = shim(tmp_path / "brew/lib", tuned)
    assert found() == str(with_gpu)
    assert zsmith.find_libllama(zsmith.Config(given={"local.gpu.layers": 0})) == str(with_kernels)


def test_where_no_child_python_starts_the_library_is_loaded_unprobed(tuned, work):
    code = f"""import sys, zsmith
sys.executable = "/bin/false"
config = {{"local.max.tokens": 2, "local.library": "{tuned}"}}
print(zsmith.Agent(model="toy.gguf", temperature=0, config=config).run("hi").stop_reason)"""
    toy_model(work / "toy.gguf")
    assert python("-c", code).stdout == "max_tokens\n"


def test_a_probe_is_repeated_only_when_the_library_or_the_machine_changes(tuned, home, monkeypatch):
    probes, call = [], zsmith.call_in_child
    monkeypatch.setattr(zsmith, "call_in_child", lambda *x: probes.append(x) or call(*x))
    library = shim(home / "engine/lib", tuned)
    assert found() == found() and len(probes) == 1
    os.utime(library, (1, 1))
    assert found() == found() and len(probes) == 2
    for record in home.glob("cache/trials/*"):
        write(record, '{"files": 3')
    assert found() and len(probes) == 3
    monkeypatch.setattr(zsmith, "_linux_cpu_flags", lambda: "flags: another cpu")
    assert found() and len(probes) == 4


def test_a_slow_library_gets_one_notice_and_doctor_shows_why(tuned, home, work):
    library = shim(home / "engine/lib", tuned, shims.SLOW)
    write(work / "in.jsonl", '"a"\n"b"\n')
    model = "--model", toy_model(work / "toy.gguf")
    done = command("run", *model, *SHORT, "--batch", "in.jsonl", "--out", "out.jsonl")
    assert done.stderr.count("kernels, which this CPU could run") == 1
    assert "`zsmith engine`" in done.stderr
    report = command("doctor", *model).stdout
    assert "CPU kernels: SSE3 OPENMP\n" in report and f"{library} has no " in report
    assert "kernels" not in command("run", *model, *SHORT, f"-Dlocal.library={tuned}", "a").stderr


def test_a_library_for_another_cpu_is_refused_with_the_cause(tuned, home, work):
    shim(home / "engine/lib", tuned, shims.FOR_ANOTHER_CPU)
    done = command("run", "--model", toy_model(work / "toy.gguf"), "hi")
    assert done.returncode == 1 and "an instruction that this CPU lacks" in done.stderr


def test_so_is_one_that_dies_only_on_a_model(tuned, home, work):
    library = shim(home / "engine/lib", tuned, "void llama_synchronize(void) {__builtin_trap();}")
    done = command("run", "--model", toy_model(work / "toy.gguf"), "hi")
    assert done.returncode == 1 and f"Cannot use {library}" in done.stderr
    assert "an instruction that this CPU lacks" in done.stderr


def test_a_library_whose_amx_kernels_crash_is_passed_over(tuned, home, tmp_path, monkeypatch):
    header = engines.include_folder(tuned).with_name("ggml.h")
    shim(home / "engine/lib", tuned, f'#include "{header}"\n{shims.BROKEN_AMX}')
    with pytest.raises(zsmith.ZsmithError, match=r"Cannot use .*libllama.so: loading it crashes"):
        engines.loaded(home / "engine/lib/libllama.so")
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))
    slow = shim(tmp_path / "conda/lib", tuned, shims.SLOW)
    assert found() == str(slow)


@pytest.mark.parametrize("has_backends", [True, False])
def test_nothing_is_loaded_from_the_working_folder(loadable, home, work, has_backends):
    shim(home / "engine/lib", loadable, with_backends=has_backends)
    proof = shims.planted_backend(work)
    model = "--model", toy_model(work / "toy.gguf")
    run, doctor = command("run", *model, *SHORT, "hi"), command("doctor", *model)
    assert not proof.exists()
    assert (ANSWERED in run.stderr) == (doctor.returncode == 0) == has_backends
    expected = f"back ends: {home}/engine/lib/" if has_backends else "none of its ggml back ends"
    assert expected in doctor.stdout


def test_no_library_is_found_in_the_working_folder(tuned, work, monkeypatch):
    shim(work / "llama_cpp/lib", tuned)
    shim(work / "lib", tuned)
    monkeypatch.setattr(sys, "path", ["", str(work), *sys.path])
    for variable in ("HOMEBREW_PREFIX", "CONDA_PREFIX", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(variable, ".")
    assert not [x for x in zsmith.installed_libraries() if str(work) in os.path.abspath(x.path)]


def test_back_ends_in_a_compiled_in_folder_load_and_the_working_folder_never_changes(
    loadable, home, work
):
    """As ggml does, it looks in the folder that it was built with, and in the working folder."""
    source = f"""void ggml_backend_load_all_from_path(const char *);
    void ggml_backend_load_all(void) {{
        ggml_backend_load_all_from_path("{loadable.parent}");
        ggml_backend_load_all_from_path(".");
    }}"""
    shim(home / "engine/lib", loadable, source, with_backends=False)
    proof = shims.planted_backend(work)
    code = """import sys, zsmith
sys.addaudithook(lambda event, _: event == "os.chdir" and print("it changed"))
agent = zsmith.Agent(model="toy.gguf", temperature=0, config={"local.max.tokens": 2})
print(agent.run("hi").stop_reason)"""
    toy_model(work / "toy.gguf")
    assert python("-c", code).stdout == "max_tokens\n" and not proof.exists()
