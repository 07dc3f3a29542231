import math

import pytest
from encore_cache.cache_backend import settings


def value(tmp_path, name, text):
    return settings.choose(tmp_path, {name: text}, {})[name].value


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("max_size", "20GB", 20 * 10**9),
        ("max_size", " 20 GiB ", 20 * 2**30),
        ("max_size", "1.5g", 1_500_000_000),
        ("max_size", '"500 mb"', 500 * 10**6),
        ("max_size", "1000000", 10**6),
        ("max_size", "Unlimited", math.inf),
        ("min_free", "0", 0),
        ("ttl", "7d", 7 * 86400),
        ("ttl", "12 Hours", 12 * 3600),
        ("ttl", "2w", 14 * 86400),
        ("ttl", "never", math.inf),
        ("audit", "5%", 0.05),
        ("audit", "1", 1),
        ("read_only", "YES", True),
        ("read_only", "0", False),
    ],
)
def test_values_as_people_type_them(tmp_path, name, text, expected):
    assert value(tmp_path, name, text) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(
            ("max_size", text)
            for text in ("lots", "20", "-5GB", "0", "1,5GB", "20 bananas", "5 meters")
        ),
        *(("ttl", text) for text in ("7", "soon", "0d", "1 month", "-1d")),
        *(("audit", text) for text in ("5", "nan", "-0.1", "x%")),
        ("max_entries", "1.5"),
        ("max_entries", "-1"),
        ("read_only", "maybe"),
    ],
)
def test_nonsense_is_refused_by_name(tmp_path, name, text):
    with pytest.raises(settings.SettingError, match=f"{name} cannot be .* \\(from --"):
        value(tmp_path, name, text)


def test_a_flag_beats_the_environment_which_beats_the_file(tmp_path):
    def chosen(flags, environ):
        choice = settings.choose(tmp_path, flags, environ)["ttl"]
        return choice.text, choice.origin

    assert chosen({}, {"ENCORE_TTL": ""}) == ("7d", "default")
    settings.save(tmp_path, "ttl", "1d")
    assert chosen({}, {}) == ("1d", str(tmp_path / "settings.ini"))
    assert chosen({}, {"ENCORE_TTL": "2d"}) == ("2d", "ENCORE_TTL")
    assert chosen({"ttl": "3d"}, {"ENCORE_TTL": "2d"}) == ("3d", "--ttl")
    settings.save(tmp_path, "ttl", None)
    assert chosen({}, {}) == ("7d", "default")


def test_a_file_as_notepad_saves_it(tmp_path):
    text = '[Encore]\r\n# mine\r\n  Max-Size: 1 GB\r\ncache_dir = "Älteres 100% #2"\r\n'
    (tmp_path / "settings.ini").write_bytes(text.encode("utf-8-sig"))
    settings.save(tmp_path, "ttl", "1d")
    loaded = settings.load(tmp_path, {}, {})
    assert (loaded.max_size, loaded.cache_dir) == (10**9, tmp_path / "Älteres 100% #2")
    assert "# mine" in (tmp_path / "settings.ini").read_text("utf-8")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"max_sise = 1GB", "did you mean max_size"),
        (b"max_size 1GB", "name = value"),
        (b"ttl = 1d\nttl = 2d", "set twice"),
        ("ttl = 1d".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "settings.ini").write_bytes(content)
    with pytest.raises(settings.SettingError, match=message):
        settings.load(tmp_path, {}, {})


def test_a_saved_value_cannot_smuggle_in_another(tmp_path):
    with pytest.raises(settings.SettingError, match="one line"):
        settings.save(tmp_path, "ttl", "1\nd")
