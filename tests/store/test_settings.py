import math
import re
from pathlib import Path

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
        ("max_size", "1,5GB", 1_500_000_000),
        ("max_size", "0.500 TB", 500 * 10**9),
        ("max_size", "20,000,000,000", 20 * 10**9),
        ("max_size", "20 000 MB", 20 * 10**9),
        ("max_size", "20\N{NO-BREAK SPACE}GB", 20 * 10**9),
        ("max_size", "\uff12\uff10\uff27\uff22", 20 * 10**9),
        ("max_size", "\u201c20 gigabytes\u201d", 20 * 10**9),
        ("max_entries", "1,000,000", 10**6),
        ("max_entries", "5.000", 5000),
        ("min_free", "0", 0),
        ("ttl", "3 months", 90 * 86400),
        ("ttl", "1 Month", 30 * 86400),
        ("ttl", "6mo", 180 * 86400),
        ("ttl", "1 yr", 365 * 86400),
        ("ttl", "6 min", 360),
        ("ttl", "30m", 1800),
        ("ttl", "1h15m", 4500),
        ("ttl", "1 day, 12 hours", 36 * 3600),
        ("ttl", "1 week and 2 days", 9 * 86400),
        ("ttl", "1,5 days", 36 * 3600),
        ("ttl", "forever", math.inf),
        ("audit", "0,5 %", 0.005),
        ("resume", "Auto", "auto"),
        ("always_run", "none", ()),
        ("always_run", "Seed (rgthree), a-pack,", ("Seed (rgthree)", "a-pack")),
        ("always_run", "A; B [Crystools]\uff0cC", ("A", "B [Crystools]", "C")),
        ("always_run", '["A", "B"]', ("A", "B")),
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
            for text in ("lots", "20", "-5GB", "0", "500000", "20 bananas", "5 meters")
        ),
        *(("ttl", text) for text in ("7", "soon", "0d", "-1d", "1d 5", "1 moon", "7 d d")),
        ("max_size", "9" * 400 + "GB"),
        ("resume", "on"),
        ("cache_dir", "s3://bucket"),
        ("cache_dir", 'r"D:/cache"/x'),
        *(("audit", text) for text in ("5", "nan", "-0.1", "x%")),
        ("max_entries", "1.5"),
        ("max_entries", "-1"),
        ("read_only", "maybe"),
    ],
)
def test_nonsense_is_refused_by_name(tmp_path, name, text):
    with pytest.raises(settings.SettingError, match=f"{name} cannot be .* \\(from --"):
        value(tmp_path, name, text)


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("ttl", "6M", "write 6 months or 6 minutes"),
        ("ttl", "6 m", "write 6 months or 6 minutes"),
        ("ttl", "36M", "write 36 months or 36 minutes"),
        ("ttl", "1y 6m", "write 6 months or 6 minutes"),
        ("max_size", "1.500 GB", "write 1500 GB or 1.5 GB"),
        ("max_size", "1,024MB", "write 1024 MB or 1.0240 MB"),
        ("cache_dir", "%NO_SUCH_DRIVE%/cache", "the variable %NO_SUCH_DRIVE% is not set"),
    ],
)
def test_what_has_two_readings_is_refused_with_both(tmp_path, name, text, advice):
    with pytest.raises(settings.BadValue, match=f"{name} cannot be .*: {advice}"):
        value(tmp_path, name, text)


@pytest.mark.parametrize(
    ("line", "name", "expected"),
    [
        ("cache_dir = big disk  # it has room", "cache_dir", "big disk"),
        ("cache_dir = big\t; it has room", "cache_dir", "big"),
        ("cache_dir = big // it has room", "cache_dir", "big"),
        ("cache_dir = big;", "cache_dir", "big"),
        ("cache_dir = C#;x", "cache_dir", "C#;x"),
        ('cache_dir = "big #2" #it\'s "new"', "cache_dir", "big #2"),
        ("cache_dir = # not yet", "cache_dir", "."),
        ("Max Size = 1GB#was 20GB", "max_size", 10**9),
        ("max_size\uff1a1GB; for now", "max_size", 10**9),
        ("# ttl = 1d\n; ttl = 2d\n// ttl = 3d", "ttl", 7 * 86400),
        ("remote = s3://bucket/a ; the farm", "remote", "s3://bucket/a"),
        ('always_run = "A", "B" # dice', "always_run", ("A", "B")),
    ],
)
def test_a_comment_is_no_part_of_the_value(tmp_path, line, name, expected):
    (tmp_path / "settings.ini").write_text(line, "utf-8")
    found = getattr(settings.load(tmp_path, {}, {}), name)
    assert found == (tmp_path / expected if name == "cache_dir" else expected)


def test_a_folder_with_a_comment_mark_in_its_name(tmp_path):
    (tmp_path / "settings.ini").write_text("cache_dir = Cache #2")
    with pytest.raises(settings.SettingError, match="'#2' may be a comment or a part of cache_dir"):
        settings.load(tmp_path, {}, {})
    (tmp_path / "Cache #2").mkdir()
    assert settings.load(tmp_path, {}, {}).cache_dir == tmp_path / "Cache #2"
    settings.save(tmp_path, "cache_dir", str(tmp_path / "New # 3"))
    assert settings.load(tmp_path, {}, {}).cache_dir == tmp_path / "New # 3"


def test_saving_keeps_the_place_and_the_comment_of_a_line(tmp_path):
    file = tmp_path / "settings.ini"
    file.write_text("TTL: 6M # long enough\n# ttl = 1d\nmax_sise = 1GB\n")
    settings.save(tmp_path, "ttl", "6 months")
    settings.save(tmp_path, "max_sise", None)
    assert file.read_text() == "ttl = 6 months  # long enough\n# ttl = 1d\n"


def test_a_file_that_notepad_gave_a_second_extension_is_not_ignored(tmp_path):
    (tmp_path / "settings.ini.txt").write_text("ttl = never")
    with pytest.raises(settings.SettingError, match=r"without the \.txt"):
        settings.load(tmp_path, {}, {})


def test_the_manual_gives_every_setting_with_its_default():
    manual = (Path(__file__).parents[2] / "docs" / "settings.md").read_text("utf-8")
    rows = dict(re.findall(r"^\| `(\w+)` \| (?:`(.*?)`)?", manual, re.MULTILINE))
    defaults = {name: definition.default for name, definition in settings.DEFINITIONS.items()}
    assert rows == {**defaults, "cache_dir": ""}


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
