import shutil

import pytest
from support import s3
from support.comfy import STARTER, Server, node, shown, wait_for
from support.diffusion import real, text_to_image, write_file

pytestmark = pytest.mark.persistence


def test_a_second_server_computes_nothing(tmp_path, checkpoint, s3_server):
    graph = real(text_to_image(size=128), steps=20)
    graph["model"] = node("UpscaleModelLoader", model_name=STARTER)
    graph["up"] = node("EncoreUpscale", upscale_model=["model", 0], image=["decode", 0], tile=64)
    graph["out"] = node("ProbeShow", value=["up", 0])
    graph["latent"] = node("ProbeShow", value=["sampler", 0])
    results = []
    for name in ("first", "second"):
        environ = {**s3.environ(s3_server.port), "ENCORE_REMOTE": f"s3://{s3.BUCKET}/hosts"}
        server = Server(tmp_path / name, encore=f"encore-{name}", environ=environ)
        write_file(server.base / "models/checkpoints/model.safetensors", 0, checkpoint)
        with server:
            results.append(server.run(graph, lines=["up"]))
            server.reasons()
            stats = wait_for(
                lambda: not (s := server.json("/encore/stats"))["remote"]["waiting"] and s
            )
            assert b"secret" not in server.request("/encore/settings")[1] + str(stats).encode()
        assert "secret-key" not in server.log
        shutil.rmtree(server.base / "models")
    first, second = results
    assert [shown(first, id) for id in ("out", "latent")] == [
        shown(second, id) for id in ("out", "latent")
    ]
    assert set(second.executed) == {"model", "up", "out", "latent"}
    assert (stats["remote_hits"], stats["tiles_computed"]) == (3, 0)
