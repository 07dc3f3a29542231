import io
import os
from datetime import datetime

import numpy as np
import pytest
from encore_cache.host.prefix import expand_prefix
from PIL import Image
from support.comfy import Server, node, upscale_graph
from support.material import photo


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("files")) as server:
        server.add_image("photo.png", photo(300, 200))
        yield server


def save(image="photo.png", **options):
    return upscale_graph(image, upscaler="EncoreUpscaleToFile", **options)


@pytest.mark.parametrize("format", ["png", "jpeg"])
def test_the_result_is_the_real_file_with_its_name_and_size(server, format):
    ui = server.run(save(format=format, width=900, filename_prefix="a/b")).outputs["up"]
    (image,), (thumbnail,) = ui["images"], ui["thumbnails"]
    data = server.request(
        "/view?type={type}&subfolder={subfolder}&filename={filename}".format(**image)
    )[1]
    assert data == (server.base / "output" / "a" / image["filename"]).read_bytes()
    assert ui["sizes"] == [[900, 600, len(data)]]
    assert Image.open(io.BytesIO(data)).size == (900, 600)
    assert server.request(f"/view?type=temp&filename={thumbnail}")[1].startswith(b"RIFF")
    job = server.json("/api/jobs?status=completed&limit=1")["jobs"][0]
    assert job["preview_output"]["filename"] == image["filename"]
    assert job["outputs_count"] == 1


def test_batch_num_never_replaces_an_earlier_run(server):
    for scale in (1, 2):
        graph = save(filename_prefix="batch/n%batch_num%", scale=scale)
        graph["twice"] = node("RepeatImageBatch", image=["image", 0], amount=2)
        graph["up"]["inputs"]["image"] = ["twice", 0]
        server.run(graph)
    widths = [Image.open(path).width for path in (server.base / "output" / "batch").iterdir()]
    assert sorted(widths) == [300, 300, 600, 600]


def test_a_file_that_appears_meanwhile_stays_and_an_abandoned_part_goes(server):
    def other_worker(kind, data):
        if kind == "progress" and not theirs.exists():
            theirs.write_text("theirs")

    (folder := server.base / "output" / "race").mkdir()
    theirs, abandoned = folder / "a_00001_.png", folder / ".encore-0123456789ab.part"
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    server.run(save(filename_prefix="race/a", tile=16), on_event=other_worker)
    assert sorted(os.listdir(folder)) == ["a_00001_.png", "a_00002_.png"]
    assert theirs.read_text() == "theirs"


def test_a_prompt_from_the_api_gets_its_prefix_expanded(server):
    years = {datetime.now().year}
    run = server.run(save(filename_prefix="%date:yyyy%/%LoadImage.image%-%width%"))
    (image,) = run.outputs["up"]["images"]
    assert image["filename"] == "photo.png-600_00001_.png"
    assert int(image["subfolder"]) in {*years, datetime.now().year}


def test_a_cut_out_keeps_its_transparency(server):
    server.add_image("cut.png", np.dstack([photo(40, 40), np.tri(40, dtype="u1") * 255]))
    graph = save("cut.png", filename_prefix="cut", mask=["image", 1])
    server.run(graph)
    alpha = np.array(Image.open(server.base / "output" / "cut_00001_.png"))[..., 3]
    assert alpha[70, 10] > 250 and alpha[10, 70] < 5


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("%date:yyyy-MM-dd_hh-mm-ss%", "2027-03-04_05-06-07"),
        ("%date:yy/M/d%/x", "27/3/4/x"),
        ("%KSampler.cfg%-%KSampler.denoise%-%Mine.on%", "8-0.5-true"),
        ("%Loader.name%", ".._sub_a_b"),
        (
            "%Checkpoint.name%%KSampler.model%%No.such%",
            "%Checkpoint.name%%KSampler.model%%No.such%",
        ),
        ("%width%_%batch_num%_100%", "%width%_%batch_num%_100%"),
    ],
)
def test_the_prefix_is_expanded_as_the_page_does_it(prefix, expected):
    prompt = {
        "1": node("Checkpoint", name="../sub\\a:b"),
        "2": node("KSampler", cfg=8.0, denoise=0.5, model=["1", 0]),
        "3": {**node("Switch", on=True), "_meta": {"title": "Mine"}},
    }
    workflow = {"nodes": [{"id": 1, "properties": {"Node name for S&R": "Loader"}}, None]}
    assert expand_prefix(prefix, prompt, workflow, datetime(2027, 3, 4, 5, 6, 7)) == expected
