"""Restarts and evictions, with the host's real checkpoint loader, text encoder, sampler and VAE."""

import json
import shutil

import pytest
from PIL import Image
from support.comfy import node, shown
from support.diffusion import real, text_to_image, with_lora, write_file
from support.forked import ForkedServer
from support.platforms import posix_only

pytestmark = pytest.mark.persistence

SECRET = "a harbour at dawn sk-0123456789"


@pytest.fixture(scope="module")
def server(tmp_path_factory, checkpoint):
    server = ForkedServer(tmp_path_factory.mktemp("host"), "--cache-classic")
    server.add_pack("lookalikes")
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
    assert reasons["decode"]["reason"].startswith("ran because the seed changed")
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


def test_third_party_loaders_and_a_row_that_is_switched_off(server):
    graph = text_to_image(seed=["seed", 0])
    graph["seed"] = node("Seed (rgthree)", seed=5)
    graph["unet"] = node("UnetLoaderGGUF", unet_name="model.safetensors")
    stack = {"on": True, "lora": "style.safetensors", "strength": 1.0}
    graph["stack"] = node(
        "Power Lora Loader (rgthree)",
        model=["unet", 0],
        clip=["ckpt", 1],
        lora_1=stack,
        lora_2={"on": False, "lora": "gone.safetensors"},
    )
    graph["sampler"]["inputs"]["model"] = ["stack", 0]
    server.restart("--cache-classic")
    first = run(server, graph)
    write_file(server.base / "models/loras/unrelated.safetensors", 1)
    second = run(server.restart(), graph)
    assert set(second.executed) == {"seed", "out"} and shown(second) == shown(first)
    assert "file model.safetensors" in server.command("explain", "VAEDecode")

    write_file(server.base / "models/loras/style.safetensors", 1, in_place=True)
    server.forget()
    third = run(server, graph)
    assert shown(third) != shown(first) and third.reasons["sampler"]["state"] == "invalidated"
    assert "ran because style.safetensors changed" in third.reasons["sampler"]["reason"]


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


def against_itself(server, graph, dirty):
    """The prompt's result once `dirty` has run, after a restart, and with nothing restored."""
    dirty()
    after_dirty = run(server, graph)
    restarted = run(server.restart(), graph)
    server.json("/encore/settings", {"name": "persist", "value": "off"})
    fresh = server.restart().run(real(graph))
    server.json("/encore/settings", {"name": "persist", "value": None})
    server.forget()
    return shown(after_dirty), shown(restarted), shown(fresh)


def custom_sampler(sampler, sigmas, latent, **inputs):
    given = {"add_noise": True, "noise_seed": 1, "cfg": 3, **inputs}
    links = {"model": ["ckpt", 0], "positive": ["pos", 0], "negative": ["neg", 0]}
    return node(
        "SamplerCustom", sampler=sampler, sigmas=sigmas, latent_image=latent, **links, **given
    )


def test_a_restored_first_stage_leaves_the_generator_as_it_would_have(server):
    graph = text_to_image(seed=77)
    graph["lcm"] = node(
        "SamplerLCMUpscale", scale_ratio=1, scale_steps=-1, upscale_method="bislerp"
    )
    graph["sigmas"] = node(
        "BasicScheduler", model=["ckpt", 0], scheduler="normal", steps=2, denoise=0.5
    )
    graph["second"] = custom_sampler(["lcm", 0], ["sigmas", 0], ["sampler", 0], add_noise=False)
    graph["out"]["inputs"]["value"] = ["second", 0]

    def first_stage_alone():
        run(server, text_to_image(seed=77))
        server.restart()

    assert len(set(against_itself(server, graph, first_stage_alone))) == 1
    assert set(run(server, graph).executed) == {"out"}


def test_a_sampler_that_writes_into_its_sigmas_spoils_no_later_result(server):
    def sampling(name):
        graph = text_to_image()
        graph["kind"] = node("KSamplerSelect", sampler_name=name)
        graph["sigmas"] = node(
            "BasicScheduler", model=["ckpt", 0], scheduler="normal", steps=3, denoise=1
        )
        graph["sampler"] = custom_sampler(["kind", 0], ["sigmas", 0], ["empty", 0])
        return {**graph, "out": node("ProbeShow", value=["sampler", 0])}

    spoiled, restarted, fresh = against_itself(
        server, sampling("euler"), lambda: run(server, sampling("uni_pc"))
    )
    assert spoiled != restarted == fresh


def test_momentum_left_by_a_cancel_spoils_no_result(server):
    graph = text_to_image(seed=78)
    graph["apg"] = node("APG", model=["ckpt", 0], eta=1, norm_threshold=5, momentum=0.5)
    graph["sampler"]["inputs"]["model"] = ["apg", 0]

    def cancel():
        cancelled = {**graph, "cancel": node("LookalikeCancelAfterOneStep", value=["empty", 0])}
        cancelled["sampler"] = node(
            "ToySampler", **{**graph["sampler"]["inputs"], "latent_image": ["cancel", 0]}
        )
        run(server, cancelled, expect="interrupted")

    after_the_cancel, restarted, fresh = against_itself(server, graph, cancel)
    assert after_the_cancel == restarted == fresh  # APG is made again, without the momentum


def test_circular_padding_from_another_workflow_is_not_stored_under_a_clean_key(server):
    def tile():
        run(server, {"1": node("LookalikeSeamless"), "2": node("ProbeShow", value=["1", 0])})

    tiled, restarted, fresh = against_itself(server, text_to_image(seed=79), tile)
    assert tiled != restarted == fresh


@posix_only
def test_a_lora_first_read_behind_a_third_party_loader_is_not_stored_under_its_new_file(server):
    path = server.base / "models/loras/retrained.safetensors"
    graph = with_lora(text_to_image(), 1.0, path.name)

    def behind_another_loader():
        write_file(path, 0)
        other = with_lora(text_to_image(), 1.0, path.name)
        other["unet"] = node("UnetLoaderGGUF", unet_name="model.safetensors", unsteady=True)
        other["lora"]["inputs"]["model"] = ["unet", 0]
        run(server, other)
        write_file(path, 1)

    stale, restarted, fresh = against_itself(server, graph, behind_another_loader)
    assert stale != restarted == fresh


def test_a_packs_code_counts_however_it_gets_in(server):
    """One node comes by `NODE_CLASS_MAPPINGS.update()`, and one wraps the core text encoder."""
    pack = server.add_pack("intruder")
    graph = text_to_image(seed=["seed", 0])
    graph["seed"] = node("IntruderSeed")
    try:
        results = []
        for suffix, seed in (("a", 1), ("a", 1), ("b", 1), ("b", 2)):
            server.stop()
            (server.base / "input" / "suffix.txt").write_text(suffix)
            (pack / "seed.py").write_text(f"SEED = {seed}\n" + "#" * seed)
            results.append(run(server.start(), graph))
        assert len({shown(result) for result in results}) == 3
        assert (
            "sampler" not in results[1].executed
            and "intruder" in results[3].reasons["pos"]["reason"]
        )
    finally:
        shutil.rmtree(pack)
        server.restart()
