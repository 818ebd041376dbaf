"""Fitting a model to the memory, and going on without a GPU that fails. The GPUs are stand-ins."""

import re

import pytest

import zsmith
from support import command, python, shims, write
from support.toys import toy_model
from zsmith import EngineOptions, ModelSize

GB = 10**9
# As a trial measures SmolLM3-3B.
SIZE = ModelSize(1_907_000_000, 215_470_080, 0, 36, 128_256, 65_536, 73_728, 0)
OPTIONS = EngineOptions("libllama.so", "m.gguf", 0, 2, 999, slots=8)
SHORT = "-Dlocal.max.tokens=2", "-Dlocal.temperature=0", "-Dlocal.threads=1"
ANSWERED = "cut off at the output limit"


@pytest.mark.parametrize(
    ("free", "given", "length", "layers"),
    [
        ([8 * GB], {}, 16384, 999),
        ([2 * GB, 2.5 * GB], {}, 16384, 999),
        ([3.2 * GB], {}, 8448, 999),
        ([2 * GB], {}, 4096, 20),
        ([3.2 * GB], {"context_length": 16384}, 16384, 28),
        ([8 * GB], {"gpu_layers": 7}, 16384, 7),
        ([0.5 * GB], {}, 16384, 0),
        ([], {"gpu_layers": 0}, 16384, 0),
    ],
)
def test_the_context_gives_way_first_and_then_the_layers(free, given, length, layers):
    options = OPTIONS._replace(**given)
    fit = zsmith.fitted(options, SIZE, list(map(int, free)), 16 * GB)
    assert (fit.context_length, fit.gpu_layers) == (length, layers)
    is_whole = (length, layers) == (16384, options.gpu_layers)
    assert bool(zsmith.described_fit(options, fit, SIZE)) != is_whole


def test_embeddings_need_no_room_on_the_gpu():
    size = SIZE._replace(weights=SIZE.weights + 2 * GB, embeddings=2 * GB)
    assert zsmith.fitted(OPTIONS, size, [4 * GB], 16 * GB) == OPTIONS._replace(context_length=16384)


def test_the_context_is_not_given_up_for_a_single_layer():
    fit = zsmith.fitted(OPTIONS, SIZE._replace(weights=18 * GB), [8 * GB], 32 * GB)
    assert (fit.context_length, fit.gpu_layers) == (16384, 13)


def test_the_default_context_fits_the_main_memory_and_has_no_room_to_grow():
    fit = zsmith.fitted(OPTIONS, SIZE, [], 3 * GB)
    assert (fit.context_length, fit.grows) == (9216, False)


@pytest.mark.parametrize(
    ("length", "memory", "message"),
    [
        (65536, 4 * GB, r"needs 7\.1 GB .* has 4\.0 GB\. Set local.context.length to 22784 or"),
        (0, 2 * GB, r"needs 2\.6 GB .* has 2\.0 GB\. Choose a smaller model, or set local.context"),
    ],
)
def test_too_little_memory_is_an_error_with_the_need_and_the_key(length, memory, message):
    with pytest.raises(zsmith.ModelError, match=message):
        zsmith.fitted(OPTIONS._replace(context_length=length), SIZE, [], memory)


def test_a_model_may_be_run_from_the_disk_on_purpose():
    assert not zsmith.fitted(OPTIONS._replace(context_length=2048), SIZE, [], 2 * GB).repacks


def test_a_context_that_no_machine_holds_is_refused_before_it_is_allocated(library, work):
    model = "--model", toy_model(work / "toy.gguf"), f"-Dlocal.library={library}"
    done = command("run", *model, "-Dlocal.context.length=2000000000", "hi")
    assert done.returncode == 1 and " GB of memory with a context of 2,000,000,000" in done.stderr


@pytest.fixture
def run_on_gpu(tuned, home, work):
    """Runs a toy twice, and returns the second run's notices and the loads of both."""

    def run(*options, **gpu):
        folder = shims.with_a_gpu(home / "engine/lib", tuned, **gpu).parent
        model = toy_model(work / "toy.gguf", context_length=16384)
        for _ in range(2):
            done = command("run", "--model", model, *SHORT, *options, "hi")
            assert ANSWERED in done.stderr
        notices = re.findall(f"(?m)^zsmith: (?!.*{ANSWERED}).*", done.stderr)
        return notices, (folder / "loads").read_text().splitlines()

    return run


def test_a_model_is_measured_on_the_cpu_and_tried_on_the_gpu_once(run_on_gpu):
    assert run_on_gpu() == ([], ["0 none", *["999 any"] * 3])


def test_without_gpu_layers_neither_the_trial_nor_the_run_gets_a_device(run_on_gpu):
    assert run_on_gpu("-Dlocal.gpu.layers=0") == ([], ["0 none"] * 3)


def test_a_full_gpu_gets_a_shorter_context_with_one_notice(run_on_gpu):
    (notice,), loads = run_on_gpu(free=403_000_000)
    assert "tokens instead of 16,384" in notice and loads[-1] == "999 any"


def test_a_gpu_that_refuses_the_weights_gives_way_to_the_cpu(run_on_gpu):
    refusal = 'if (p.layers) {ERROR("alloc: cudaMalloc failed: out of memory"); return 0;}'
    (notice,), loads = run_on_gpu(on_load=refusal)
    assert "runs 0 of its 3 layers on the GPU" in notice and loads[-1] == "0 none"


@pytest.mark.parametrize("moment", ["on_probe", "on_load"])
def test_a_gpu_whose_first_kernel_aborts_gives_way_to_the_cpu(run_on_gpu, moment):
    crash = 'ERROR("CUDA error: the provided PTX was compiled with a newer toolchain"); abort();'
    (notice,), loads = run_on_gpu(
        **{moment: f"if (p.layers) {{{crash}}}" if moment == "on_load" else crash}
    )
    assert "runs on the CPU" in notice and "a newer toolchain" in notice and "driver" in notice
    assert loads[-1] == "0 none"
    assert ("a newer toolchain" in command("doctor").stdout) == (moment == "on_probe")


def test_a_gpu_that_was_busy_is_tried_again_later(tuned, home, work, monkeypatch):
    busy = f'if (!remove("{write(work / "busy", "")}")) {{ERROR("the device is busy"); abort();}}'
    library = str(shims.with_a_gpu(home / "engine/lib", tuned, on_probe=busy))
    monkeypatch.setattr(zsmith, "_PASSING_FAULT_SECONDS", 0)
    assert "is busy" in zsmith.library_report(library, zsmith.CancelToken()).gpu_problem
    assert zsmith.library_report(library, zsmith.CancelToken()).gpus


def test_a_python_that_starts_no_child_keeps_its_gpu(tuned, home, work):
    library = shims.with_a_gpu(home / "engine/lib", tuned)
    toy_model(work / "toy.gguf")
    agent = "zsmith.Agent(model='toy.gguf', config={'local.max.tokens': 2})"
    assert not python("-c", f"import sys, zsmith; sys.frozen = True; {agent}.run('hi')").returncode
    assert library.with_name("loads").read_text() == "999 any\n"


def test_a_trial_holds_only_for_the_same_gpus_and_driver(work, monkeypatch):
    driver = work / "version"
    monkeypatch.setattr(zsmith, "_NVIDIA_VERSION", str(driver))
    for change in (
        lambda: driver.write_text("NVRM version: 580.1"),
        lambda: monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ""),
    ):
        zsmith.TrialRecord("library").write(True, [])
        assert zsmith.TrialRecord("library").read()
        change()
        assert not zsmith.TrialRecord("library").read()
