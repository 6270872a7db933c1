"""Folders are listed whole, once."""

from jcs.io.paths import walk_files


def test_walk_files(tmp_path):
    (tmp_path / "day2").mkdir()
    for name in ("a10.CSV", "a2.csv", "b.hdr", "b.img", "c.img", "day2/a.csv", "day2/a.xls", "day2/.a.csv"):
        (tmp_path / name).touch()
    (tmp_path / "day2" / "loop").symlink_to(tmp_path)
    (tmp_path / "gone.csv").symlink_to("nowhere")
    lists = walk_files(tmp_path, (".csv", ".hdr"))
    files, others = ([path.relative_to(tmp_path).as_posix() for path in paths] for paths in lists)
    assert files == ["a2.csv", "a10.CSV", "b.hdr", "day2/a.csv"]
    assert others == ["c.img", "day2/a.xls", "gone.csv"]
