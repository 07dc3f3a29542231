import json

from PIL import Image
from support.material import photo

PUBLIC_STATS = """entries bytes lookups index_hits file_hits validated_hits misses writes
write_failures stale_rebuilds corrupted audited wrong_results evicted saved_seconds tiles_computed
tiles_reused"""


def test_every_command_answers_in_text_and_json_on_an_empty_store(encore, tmp_path):
    for command in ("stats", "list", "verify", "prune", "clear", "config"):
        assert str(tmp_path / "home") in encore(command).out
        json.loads(encore(command, "--json").out)
    assert set(PUBLIC_STATS.split()) <= set(json.loads(encore("stats", "--json").out))
    assert "No entry" in encore("explain", status=1).err
    assert not (tmp_path / "home").exists()


def test_from_a_replaced_photo_to_an_empty_store(encore):
    def report(*arguments):
        return json.loads(encore(*arguments, "--json").out)

    encore("upscale", "photo.png", "-o", "a.png")
    Image.fromarray(photo(90, 60) // 2).save("photo.png")
    encore("upscale", "photo.png", "-o", "a.png")
    new, old = report("list")
    assert old["stale"] and not new["stale"] and "[stale]" in encore("list").out
    assert report("list", "nothing like it") == []
    assert list(report("explain", new["key"][:8])["differs"]) == ["image"]
    assert "INVALIDATE" in encore("explain", old["key"]).out
    assert report("verify")["entries"] == 2
    assert "Would remove 1 entries" in encore("prune", "--dry-run").out
    assert report("prune")["reasons"] == {"stale": 1}
    assert report("clear")["entries"] == 1
    assert (report("stats")["bytes"], report("stats")["writes"]) == (0, 2)


def test_config_saves_shows_the_origin_and_refuses_nonsense(encore, monkeypatch):
    assert "settings.ini" in encore("config", "max-size", "20", "GiB").out
    assert json.loads(encore("config", "--json").out)["max_size"]["value"] == 20 * 2**30
    assert "such as 20GB" in encore("config", "max_size", "huge", status=2).err
    assert "did you mean ttl" in encore("config", "tttl", status=2).err
    assert "(default)" in encore("config", "max_size", "--unset").out
    monkeypatch.setenv("ENCORE_TTL", "1d")
    assert "ENCORE_TTL overrides" in encore("config", "ttl", "2d").err
