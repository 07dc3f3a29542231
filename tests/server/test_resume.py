"""Restarts and evictions, with the host's real checkpoint loader, text encoder, sampler and VAE."""

import json
import shutil

import pytest
from PIL import Image
from support.comfy import Server, node, shown
from support.diffusion import real, text_to_image, with_lora, write_file
from support.platforms import posix_only

pytestmark = pytest.mark.persistence

SECRET = "a harbour at dawn sk-0123456789"


@pytest.fixture(scope="module")
def server(tmp_path_factory, checkpoint):
    server = Server(tmp_path_factory.mktemp("host"), "--cache-classic")
    server.trust("probes")
    for folder in ("ComfyUI-GGUF", "rgthree-comfy"):
        server.add_pack("lookalikes", folder)
    write_file(server.base / "models/checkpoints/model.safetensors", 0, checkpoint)
    write_file(server.base / "models/loras/style.safetensors", 0)
    with server:
        yield server
    shutil.rmtree(server.base / "models")


def run(server, graph, **request):
    done = server.run(real(graph), **request)
    done.reasons = server.reasons()
    return done


def renumbered(graph):
    ids = {id: str(100 - at) for at, id in enumerate(graph)}

    def moved(value):
        return [ids[value[0]], value[1]] if isinstance(value, list) else value

    return {
        ids[id]: {
            **node(n["class_type"], **{k: moved(v) for k, v in n["inputs"].items()}),
            "_meta": {"title": "x"},
        }
        for id, n in graph.items()
    }


def test_a_restart_restores_only_the_last_value_and_save_image_still_writes(server):
    graph = text_to_image(text=SECRET)
    graph["save"] = node("SaveImage", images=["decode", 0], filename_prefix="resumed")
    first = run(server, graph, extra_data={"extra_pnginfo": {"workflow": "old"}})
    assert first.reasons["sampler"]["reason"] == "ran because it is new; stored"
    assert "live object" in first.reasons["ckpt"]["reason"]
    assert "it is cheap" in first.reasons["empty"]["reason"]
    server.restart()
    second = run(server, graph, extra_data={"extra_pnginfo": {"workflow": "new"}})
    assert set(second.executed) == {"out", "save"} and shown(second) == shown(first)
    assert [id for id, n in second.reasons.items() if n["state"] == "restored"] == ["decode"]
    assert "Requested to load" not in server.log
    old, new = (Image.open(path) for path in sorted((server.base / "output").glob("resumed*")))
    assert old.tobytes() == new.tobytes() and json.loads(new.info["workflow"]) == "new"
    assert "#decode VAEDecode  HIT" in server.command("explain")

    server.forget()
    moved = run(server, renumbered(graph))
    assert set(moved.executed) == {"94", "93"} and shown(moved, "94") == shown(first)

    graph["sampler"]["inputs"]["seed"] = 2
    reasons = run(server, graph).reasons
    assert reasons["pos"]["state"] == "restored"
    assert reasons["decode"]["reason"].startswith("ran because `seed` changed")
    assert run(server, graph).reasons["decode"]["state"] == "held"
    for file in server.store.glob("encore.sqlite*"):
        assert b"harbour" not in file.read_bytes() and b"sk-0123" not in file.read_bytes()


@pytest.mark.parametrize(
    "mode", [["--cache-classic"], ["--cache-lru", "1"], ["--cache-ram", "9999"]]
)
def test_what_the_host_evicts_returns_from_disk(server, mode):
    server.restart(*mode)
    first, other, again = (run(server, text_to_image(text=f"{t} {mode}")) for t in "ABA")
    assert shown(first) == shown(again) != shown(other)
    assert set(again.executed) == {"out"}


def test_third_party_nodes_on_the_trusted_list(server):
    graph = text_to_image(seed=["seed", 0])
    graph["seed"] = node("Seed (rgthree)", seed=5)
    graph["unet"] = node("UnetLoaderGGUF", unet_name="model.safetensors")
    stack = {"on": True, "lora": "style.safetensors", "strength": 1.0}
    graph["stack"] = node(
        "Power Lora Loader (rgthree)", model=["unet", 0], clip=["ckpt", 1], lora_1=stack
    )
    graph["sampler"]["inputs"]["model"] = ["stack", 0]
    server.restart("--cache-classic")
    first = run(server, graph)
    write_file(server.base / "models/loras/unrelated.safetensors", 1)
    second = run(server.restart(), graph)
    assert set(second.executed) == {"out"} and shown(second) == shown(first)
    assert "file model checkpoints model.safetensors" in server.command("explain", "VAEDecode")

    write_file(server.base / "models/loras/style.safetensors", 1, in_place=True)
    server.forget()
    third = run(server, graph)
    assert shown(third) != shown(first) and third.reasons["sampler"]["state"] == "invalidated"
    assert "ran because style.safetensors changed" in third.reasons["sampler"]["reason"]


def test_the_conditions_on_listed_nodes(server):
    graph = {
        "load": node("CLIPLoaderGGUF", clip_name="model.safetensors"),
        "seed": node("Seed (rgthree)", seed=-1),
    }
    graph |= {
        "out": node("ProbeShow", value=["load", 0]),
        "seed out": node("ProbeShow", value=["seed", 0]),
    }
    assert "unseeded" in run(server, graph).reasons["seed"]["reason"]
    server.forget()
    assert run(server, graph).reasons["load"]["state"] == "restored"
    (server.base / "models/checkpoints/model-mmproj.gguf").touch()
    server.forget()
    assert shown(run(server, graph)) == "1"
    run(server, {"1": node("UnetLoaderGGUFAdvanced"), "2": node("ProbeShow", value=["1", 0])})
    server.forget()
    assert run(server, graph).reasons["load"]["pack"] == "ComfyUI-GGUF"


@posix_only
def test_a_lora_loader_that_memoises_old_weights_stores_nothing(server):
    path = server.base / "models/loras/memo.safetensors"
    write_file(path, 0)
    run(server, with_lora(text_to_image(), 1.0, path.name))
    write_file(path, 1)
    stale = run(server, with_lora(text_to_image(), 0.5, path.name))
    assert (
        "memo.safetensors changed after ComfyUI had loaded it" in stale.reasons["sampler"]["reason"]
    )
    server.forget()
    assert shown(run(server, with_lora(text_to_image(), 0.5, path.name))) != shown(stale)


def test_an_embedding_that_appears_or_changes_misses(server):
    graph, results = text_to_image(text=["text", 0]), []
    graph["text"] = node("PrimitiveString", value="a embedding:secretword, cat")
    for seed in (None, 0, 1, 0):
        if seed is not None:
            write_file(server.base / "models/embeddings/deep/secretword.safetensors", seed)
        server.forget()
        results.append(run(server, graph))
    assert len({shown(result) for result in results}) == 3
    assert shown(results[3]) == shown(results[1]) and set(results[3].executed) == {"out"}
