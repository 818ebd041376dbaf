import hashlib
import json
import math
import struct
import sys

from support import PROGRAM, ROOT, command, engines, eventually, python, write
from support.server import DROP, STALL, Response, Server
from support.shims import shim
from support.terminal import Terminal
from support.toys import TEMPLATES, toy_model, vocabulary
from zsmith_cli.pull import convert
from zsmith_cli.pull.command import choose_gguf, repository_and_file

MODEL = b"GGUF" + bytes(range(256)) * 400


class Hub(Server):
    """Serves one repository as Hugging Face does. Its script overrides the next downloads."""

    def __init__(self, files, sizes=()):
        super().__init__()
        self.files, self.sizes, self.names = files, dict(sizes), ["owner/name"]

    def entry(self, path, data):
        entry = {"type": "file", "path": path, "size": self.sizes.get(path, len(data))}
        entry["oid"] = hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()
        return (
            entry
            if path.endswith(".json")
            else {**entry, "lfs": {"oid": hashlib.sha256(data).hexdigest()}}
        )

    def answer(self, request):
        if not any(f"/{name}/" in request.path for name in self.names):
            return Response("", 401)
        if "/tree/main" in request.path:
            return Response([self.entry(*item) for item in self.files.items()])
        if self.script:
            return super().answer(request)
        start = int((request.headers["Range"] or "bytes=0-")[6:-1])
        return Response(self.files[request.path.split("/main/")[1]][start:], 206 if start else 200)

    def pull(self, source="owner/name", *more, **env):
        return command("pull", source, *more, env={"HF_ENDPOINT": self.url, **env})


def test_a_pull_prefers_a_usual_size_and_is_listed_and_not_repeated(home):
    with Hub({"m-F16.gguf": b"x", "m-Q4_K_M.gguf": MODEL, "mmproj-Q4_K_M.gguf": b"y"}) as hub:
        assert hub.pull().returncode == hub.pull("hf.co/owner/name:q4").returncode == 0
        assert sum("resolve" in request.path for request in hub.requests) == 1
        assert "It has: m-F16.gguf, m-Q4_K_M.gguf" in hub.pull("owner/name:Q2").stderr
        assert "HF_TOKEN" in hub.pull("owner/other").stderr
    assert (home / "models/m-Q4_K_M.gguf").read_bytes() == MODEL
    assert command("models").stdout.split() == ["local:m-Q4_K_M", "0", "MB", "pulled", "last"]


def test_an_embedding_model_is_tried_and_kept_apart(home):
    library = f"-Dlocal.library={engines.require(engines.libraries(), 'libllama')[0]}"
    good = engines.embedding_model("all-MiniLM-L6-v2").read_bytes()
    with Hub({"good.gguf": good, "bad.gguf": MODEL}) as hub:
        assert "Ready: good searches" in hub.pull("owner/name:good", "--embedding", library).stdout
        assert "Cannot load" in hub.pull("owner/name:bad", "--embedding", library).stderr
    assert list(home.rglob("*.gguf")) == [home / "models/embedding/good.gguf"]


def test_a_split_model_comes_whole_and_stays_in_the_folder(home):
    with Hub({f"../q/m-0000{n}-of-00002.gguf": MODEL + bytes(n) for n in (1, 2)}) as hub:
        assert "local:m-00001-of-00002" in hub.pull().stdout
    assert (
        len(list(home.glob("models/*.gguf"))) == 2 and command("models").stdout.count("local:") == 1
    )


def test_a_download_resumes_after_a_drop_and_after_ctrl_c(home):
    with Hub({"m.gguf": MODEL}) as hub:
        slowly = (MODEL[1000:1500], lambda: hub.hung_up.wait(0.3), MODEL[1500:2000], STALL)
        hub.will(Response((MODEL[:1000], DROP)), Response(slowly, 206))
        with Terminal(
            sys.executable, PROGRAM, "pull", "owner/name", env={"HF_ENDPOINT": hub.url}
        ) as terminal:
            eventually(lambda: [x for x in home.rglob("*.part") if x.stat().st_size == 2000])
            terminal.expect("m.gguf: 1% of").type("\x03")
            assert terminal.wait() == 130
        assert hub.pull().returncode == 0
    ranges = [r.headers["Range"] for r in hub.requests if "resolve" in r.path]
    assert (
        ranges == [None, "bytes=1000-", "bytes=2000-"]
        and (home / "models/m.gguf").read_bytes() == MODEL
    )


def test_a_wrong_hash_leaves_nothing(home):
    with Hub({"m.gguf": MODEL}) as hub:
        assert "does not match its hash" in hub.will(Response(MODEL[::-1])).pull().stderr
        assert not [*home.rglob("*.gguf"), *home.rglob("*.part")] and hub.pull().returncode == 0


def test_another_file_of_the_same_name_is_never_overwritten(home):
    mine = write(home / "models/m.gguf", "mine")
    with Hub({"m.gguf": MODEL}) as hub:
        assert "Move or delete it" in hub.pull().stderr and mine.read_text() == "mine"


def test_the_token_goes_to_the_hub_and_not_to_its_storage(server):
    with Hub({"m.gguf": MODEL}) as hub:
        hub.will(Response("", 302, headers={"Location": server.will(Response(MODEL)).url}))
        assert hub.pull(HF_TOKEN="hf_made_up").returncode == 0
    assert [r.headers["Authorization"] for r in hub.requests + server.requests] == [
        "Bearer hf_made_up"
    ] * 2 + [None]


def test_an_expired_login_does_not_stop_a_public_model():
    with Hub({"m.gguf": MODEL}) as hub:
        answer = hub.answer
        hub.answer = lambda x: Response("", 401) if x.headers["Authorization"] else answer(x)
        assert hub.pull(HF_TOKEN="hf_expired").returncode == 0
        assert [bool(r.headers["Authorization"]) for r in hub.requests] == [True, False, False]
        assert "refused the token too" in hub.pull("owner/other", HF_TOKEN="hf_expired").stderr


def test_disk_space_is_checked_first():
    with Hub({"m.gguf": MODEL}, {"m.gguf": 10**16}) as hub:
        assert "Make room" in hub.pull().stderr and len(hub.requests) == 1


def test_another_architecture_is_refused_before_its_weights_are_fetched():
    files = dict.fromkeys(["tokenizer.json", "tokenizer_config.json", "model.safetensors"], b"{}")
    with Hub({**files, "config.json": json.dumps({"model_type": "qwen3"}).encode()}) as hub:
        assert "only SmolLM2 and SmolLM3 can be converted" in hub.pull().stderr
    assert hub.requests[-1].path.endswith("/config.json")


def test_conversion_widens_norms_and_interleaves_each_heads_rows():
    config = {"hidden_size": 8, "num_attention_heads": 2}
    rows = b"".join(bytes([row, row]) for row in range(8))
    query = convert.Tensor("blk.0.attn_q.weight", [8, 1], 0, 16)
    assert list(b"".join(convert.tensor_data(query, rows, config))[::2]) == [0, 2, 1, 3, 4, 6, 5, 7]
    norm = convert.Tensor("output_norm.weight", [2], 0, 4)
    assert struct.unpack("<2f", *convert.tensor_data(norm, b"\x80\x3f\x20\xc0", config)) == (
        1,
        -2.5,
    )


def smollm3_repository():
    """One narrow layer, with SmolLM3's vocabulary size and files, and its weights in two shards."""
    size, width = 128256, 32
    config = {"model_type": "smollm3", "vocab_size": size, "torch_dtype": "bfloat16"}
    config.update(hidden_size=width, intermediate_size=width, num_hidden_layers=1)
    config.update(num_attention_heads=1, num_key_value_heads=1, max_position_embeddings=4096)
    config.update(rms_norm_eps=1e-6, rope_theta=5e6, bos_token_id=0, eos_token_id=size - 2)
    bytes_and_er = vocabulary()["tokenizer.ggml.tokens"][-257:]
    words = [*bytes_and_er, "whole", *(f"unused{n}" for n in range(size - 260))]
    added = [("<|im_end|>", True), ("<tool_call>", False)]
    tokenizer = {
        "model": {"vocab": {word: n for n, word in enumerate(words)}, "merges": [["e", "r"]]},
        "added_tokens": [
            {"id": len(words) + n, "content": text, "special": special}
            for n, (text, special) in enumerate(added)
        ],
    }
    first = {"model.embed_tokens": [size, width], "model.norm": [width]}
    second = {
        f"model.layers.0.{name}": [width] if "norm" in name else [width, width]
        for name in list(convert.TENSOR_NAMES)[3:]
    }
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "tokenizer_config.json": b"{}",
        "chat_template.jinja": TEMPLATES["hermes"].encode(),
        "model-00001-of-00002.safetensors": safetensors(first),
        "model-00002-of-00002.safetensors": safetensors(second),
    }


def safetensors(shapes):
    header, data = {}, b""
    for name, shape in shapes.items():
        start = len(data)
        data += b"\x80\x3c" * math.prod(shape)
        offsets = [start, len(data)]
        header[name + ".weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


LOOK_AT_MODEL = """import sys, zsmith
from support.toys import TEMPLATES, loaded_engine
engine = loaded_engine()
assert engine.chat_template() == TEMPLATES["hermes"] and engine.first_token() is None
print([(x, engine.attributes(x)) for x in engine.tokenize("whole<|im_end|><tool_call>", True)])"""


def test_smollm3_is_converted_and_a_failed_quantization_keeps_the_download(tuned, home, work):
    failing = shim(work / "failing", tuned, "int llama_model_quantize(void) {return 1;}")
    with Hub(smollm3_repository()) as hub:
        assert "cannot be converted to Q1" in hub.pull("owner/name:Q1").stderr
        assert "Quantizing failed" in hub.pull("owner/name", f"-Dlocal.library={failing}").stderr
        done = hub.pull("owner/name:q8_0", f"-Dlocal.library={tuned}", "-Dlocal.threads=1")
    assert "Ready: local:name-Q8_0" in done.stdout, done.stderr
    assert sum(request.path.endswith(".safetensors") for request in hub.requests) == 2
    assert [path.name for path in (home / "models/.downloads").iterdir()] == [".lock"]
    env = {"PYTHONPATH": f"{ROOT}:{ROOT}/src:{ROOT}/tests", "ZSMITH_LOCAL_LIBRARY": str(tuned)}
    normal, control, user_defined = 4, 8, 16
    expected = [(257, normal), (128254, control), (128255, user_defined)]
    assert python("-c", LOOK_AT_MODEL, env=env).stdout == f"{expected}\n"


def test_the_default_is_tried_out_and_gives_way_to_the_fallback(work, home):
    engine = f"-Dlocal.library={engines.require(engines.libraries(), 'libllama')[0]}"
    with Hub({"toy-Q4_K_M.gguf": toy_model(work / "toy.gguf").read_bytes()}) as hub:
        hub.names = ["HuggingFaceTB/SmolLM3-3B"]
        done = hub.pull(engine)
        assert "answered 401" in done.stderr and "SmolLM3-3B instead" in done.stderr
        assert "weak with tools" in done.stderr and "Ready: local:toy" in done.stdout
        hub.names += ["unsloth/Qwen3-4B-Instruct-2507-GGUF", "owner/name"]
        assert 'Q4_K_M. Asked "Multiply' in hub.pull(engine).stderr
        hub.files = {"cut.gguf": MODEL}
        assert "Cannot load" in hub.pull("owner/name", engine).stderr
    assert (home / "models/last-pulled").read_text() == "toy-Q4_K_M.gguf\n"


def test_an_exact_quantization_wins_over_longer_names():
    files = {name: name for name in ("m-Q6_K.gguf", "m-Q6_K_XL.gguf", "m-F16.gguf", "m-BF16.gguf")}
    assert choose_gguf("m", files, "Q6_K") == ["m-Q6_K.gguf"]
    assert choose_gguf("m", files, "F16") == ["m-F16.gguf"]


def test_a_copied_link_names_its_repository_and_file():
    assert repository_and_file("hf.co/a/b/resolve/main/m.gguf?download=true") == ("a/b", "m.gguf")
    assert repository_and_file("hf.co/a/b/tree/main") == ("a/b", "")
