import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import save_file
from support.comfy import STARTER, Server, has_providers, node, shown, upscale_graph, wait_for
from support.material import photo, random_model, shared
from support.platforms import posix_only


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("host"), "--reserve-vram", "2")
    server.add_pack("gpu_request")
    with server:
        yield server


def stats(server):
    return json.loads(server.command("stats", "--json"))


def upscale(server, image, **options):
    run = server.run(upscale_graph(image, **options), lines=["up"])
    return run.lines["up"], shown(run)


def save_model(server, name, seed):
    path = server.base / "weights.safetensors"
    save_file(random_model(seed=seed).model.state_dict(), path)
    return server.add_model(path, name)


def test_a_real_model_misses_then_hits_after_restarts_under_every_cache_flag(tmp_path):
    server = Server(tmp_path, "--cache-classic", environ={"PYTHONIOENCODING": "cp1252"})
    server.add_image("photo.png", photo(600, 200))
    model = server.add_model(shared("compact"))
    with server:
        run = server.run(upscale_graph(model=model), lines=["up"])
        assert re.fullmatch(r"MISS → WRITE: built in .+s, written in .+s", run.lines["up"])
        assert shown(run).startswith("torch.float32[1, 800, 2400, 3]")
        assert run.progress[-1] == (3, 3)
        assert "Encore: #up MISS -> WRITE" in server.log and "UnicodeEncodeError" not in server.log
        for flags in (["--cache-lru", "10"], ["--cache-ram", "1"], ["--cache-none"]):
            line, bits = upscale(server.restart(*flags), "photo.png", model=model)
            assert re.match(r"HIT → READ: read in .+s, saved .+s", line) and bits == shown(run)
            assert ("cache=off" in line) == (flags == ["--cache-none"])
        assert server.log.count("workflow results are not kept") == 1
        line, bits = upscale(server, "photo.png", model=model, cache="off")
        assert "cache is off" in line and bits == shown(run)
    report = stats(server)
    assert report["folder"] == str(server.store)
    assert [report[name] for name in ("misses", "validated_hits", "tiles_computed")] == [1, 3, 3]


def test_persistence_is_on_or_says_once_why_not(server):
    stats = server.json("/encore/stats")
    assert stats["persist"] == has_providers()
    assert server.log.count("workflow results are not kept, because") == (
        0 if has_providers() else 1
    )


def test_the_pages_files_are_served_whatever_the_folder_is_called(server):
    (script,) = (url for url in server.json("/extensions") if url.endswith("/encore.js"))
    assert " " in server.pack.name and server.request(script)[0] == 200


def test_the_starter_is_listed_and_the_sockets_are_the_stock_nodes(server):
    info = server.json("/object_info")
    assert STARTER in json.dumps(info["UpscaleModelLoader"])
    ours, stock = info["EncoreUpscale"], info["ImageUpscaleWithModel"]
    assert ours["input_order"]["required"] == stock["input_order"]["required"]
    assert ours["output"] == stock["output"]


def test_content_decides_and_names_do_not(server):
    pixels = photo(700, 530)
    server.add_image("a.png", pixels)
    model = save_model(server, "m.safetensors", seed=1)
    _, first = upscale(server, "a.png", model=model)
    server.add_image("b.png", pixels)
    line, bits = upscale(server, "b.png", model=save_model(server, "n.safetensors", seed=1))
    assert line.startswith("HIT") and bits == first

    pixels[100:120, 100:120] = 0
    server.add_image("a.png", pixels)
    line, retouched = upscale(server, "a.png", model=model)
    assert "8 of 9 tiles reused" in line and "INVALIDATE: a.png changed" in line
    assert first != retouched == upscale(server, "a.png", model=model, cache="off")[1]

    line, bits = upscale(server, "a.png", model=save_model(server, model, seed=2))
    assert line.startswith("MISS → WRITE: built") and "INVALIDATE: m.safetensors changed" in line
    assert bits not in (first, retouched)


def test_refresh_runs_every_time(server):
    server.add_image("refresh.png", photo(50, 40))
    for _ in range(2):
        assert "refreshed" in upscale(server, "refresh.png", cache="refresh")[0]


def test_the_stock_node_is_unchanged_by_encore_using_its_model(server):
    server.add_image("shared.png", photo(90, 60))
    before = server.run(upscale_graph("shared.png", upscaler="ImageUpscaleWithModel"))
    graph = upscale_graph("shared.png", precision="bf16")
    graph["same"] = node("ProbeModelAfter", model=["model", 0], after=["up", 0])
    graph["stock"] = node("ImageUpscaleWithModel", upscale_model=["same", 0], image=["image", 0])
    graph["out"] = node("ProbeShow", value=["stock", 0])
    after = server.run(graph)
    assert {"up", "stock"} <= set(after.executed) and "model" not in after.executed
    assert shown(after) == shown(before)


@pytest.mark.parametrize(("megabytes", "dynamic"), [(100, True), (3000, True), (3000, False)])
def test_memory_is_asked_for_as_the_host_asks_for_its_own_models(server, megabytes, dynamic):
    graph = {"out": node("ProbeGpuRequest", megabytes=megabytes, dynamic=dynamic)}
    ours, stock = shown(server.run(graph))
    assert ours == stock and ours[0] >= megabytes * 10**6 + 2 * 2**30 and ours[1] == dynamic


def test_a_cancelled_job_resumes_from_its_tiles(server):
    server.add_image("long.png", photo(500, 300))
    graph = upscale_graph("long.png", tile=128)
    graph["cancel"] = node("ProbeCancelAt", image=["image", 0], step=4)
    graph["up"]["inputs"]["image"] = ["cancel", 0]
    server.run(graph, expect="interrupted")
    line, bits = upscale(server, "long.png", tile=128)
    assert "5 of 12 tiles reused" in line
    assert bits == upscale(server, "long.png", tile=128, cache="off")[1]


@pytest.mark.parametrize(
    ("frames", "options", "cause"),
    [
        (np.zeros((0, 8, 8, 3), "f"), {}, "batch is empty"),
        (np.zeros((1, 8, 8, 5), "f"), {}, "has 5 channels"),
        (np.zeros((1, 8, 8), "f"), {}, "has shape"),
        (np.full((1, 8, 8, 3), np.nan, "f"), {}, "NaN"),
        (np.zeros((1, 8, 8, 3), "f"), {"width": 800}, "over the limit of 64 times"),
    ],
)
def test_bad_input_gets_one_sentence_and_stores_nothing(server, frames, options, cause):
    np.save(server.base / "input" / f"{cause}.npy", frames)
    graph = {**upscale_graph(**options), "image": node("ProbeLoadArray", name=f"{cause}.npy")}
    before = stats(server)["bytes"]
    error = server.run(graph, expect="error").error
    assert cause in error and "\n" not in error
    assert stats(server)["bytes"] == before


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        ({"tile": 32, "overlap": 64}, "The tile (32 px) is smaller than its overlap (64 px)"),
        ({"tile": 8}, "tile must be 0 (automatic) or from 16 to 8192."),
        ({"scale": 65}, "scale must be 0 (the model's own) or at most 64."),
        ({"scale": 2, "width": 100}, "scale and width both set the size"),
    ],
)
def test_a_wrong_value_is_refused_once_before_anything_runs(server, options, sentence):
    server.add_image("valid.png", photo(20, 20))
    status, body = server.request("/prompt", {"prompt": upscale_graph("valid.png", **options)})[:2]
    (error,) = json.loads(body)["node_errors"]["up"]["errors"]
    assert status == 400 and error["details"].startswith(sentence)


def test_a_size_that_comes_through_a_link_is_used(server):
    server.add_image("sized.png", photo(40, 20))
    graph = upscale_graph("sized.png", width=["number", 0], height=500)
    graph["number"] = node("PrimitiveInt", value=100)
    assert shown(server.run(graph)).startswith("torch.float32[1, 50, 100, 3]")


def test_a_cut_out_keeps_its_transparency_and_a_photo_gains_none(server):
    cut_out = np.dstack([photo(40, 30), np.full((30, 40), 255, "u1")])
    cut_out[:, :20, 3] = 0
    saved = {}
    for name, pixels in (("cut-out", cut_out), ("opaque", photo(40, 30))):
        server.add_image(f"{name}.png", pixels)
        graph = upscale_graph(f"{name}.png", mask=["image", 1])
        graph["out"] = node("SaveImage", images=["up", 0], filename_prefix=name)
        (file,) = server.run(graph).outputs["out"]["images"]
        with Image.open(server.base / "output" / file["filename"]) as image:
            saved[name] = np.array(image)
    assert saved["opaque"].shape == (60, 80, 3)
    alpha = saved["cut-out"][..., 3]
    assert (alpha[:, :38] == 0).all() and (alpha[:, 42:] == 255).all()


def test_new_inputs_follow_the_released_ones(server):
    order = server.json("/object_info")["EncoreUpscale"]["input_order"]["optional"]
    released = ["scale", "precision", "tile", "overlap", "edges", "cache"]
    assert order == [*released, "mask", "width", "height"]


def file_graph(image, **options):
    graph = upscale_graph(image, upscaler="EncoreUpscaleToFile", **options)
    return {**graph, "out": node("ProbeShow", value=["up", 0])}


def test_the_file_node_names_files_as_save_image_does_and_adds_the_current_workflow(server):
    server.add_image("file.png", photo(120, 80))
    results = []
    for secret in ("first-secret", "second-secret"):
        server.forget()
        graph = file_graph("file.png", filename_prefix="big/%width%", scale=3)
        extra = {"extra_pnginfo": {"workflow": {"note": secret}}}
        run = server.run(graph, lines=["up"], extra_data=extra)
        path = server.base / "output" / "big" / f"360_0000{len(results) + 1}_.png"
        assert shown(run) == repr(str(path))
        with Image.open(path) as image:
            assert json.loads(image.info["workflow"]) == {"note": secret}
            assert json.loads(image.info["prompt"])["up"]["inputs"]["scale"] == 3
            results.append((run.lines["up"][:3], image.size, image.tobytes()))
        (preview,) = run.outputs["up"]["thumbnails"]
        assert server.request(f"/view?type=temp&filename={preview}")[1][:4] == b"RIFF"
        path.write_bytes(b"edited")
    assert results[0][:2] == ("MIS", (360, 240)) and results[1] == ("HIT", *results[0][1:])
    # The queue's journal holds a job's workflow until just after the job has ended.
    wait_for(lambda: not list((server.store / "queue").glob("*/*.job")))
    stored = (path.read_bytes() for path in server.store.rglob("*") if path.is_file())
    assert not any(b"-secret" in data for data in stored)


def test_the_file_node_stays_inside_the_output_folder(server):
    server.add_image("escape.png", photo(20, 20))
    run = server.run(file_graph("escape.png", filename_prefix="../escaped"), expect="error")
    assert "outside the output folder" in run.error and not list(server.base.glob("escaped*"))


@posix_only
def test_a_broken_store_and_disabled_metadata(tmp_path):
    server = Server(tmp_path, "--disable-metadata")
    server.add_image("photo.png", photo(40, 30))
    with server:
        _, bits = upscale(server, "photo.png")
        wait_for(
            lambda: shutil.rmtree(server.store, ignore_errors=True) or not server.store.exists()
        )
        server.store.write_text("a file in the folder's place")
        server.forget()
        line, again = upscale(server, "photo.png")
        assert line.startswith("MISS → WRITE_FAILED") and again == bits
        server.run(file_graph("photo.png"))
    with Image.open(tmp_path / "output" / "Encore_00001_.png") as image:
        assert "prompt" not in image.info
