"""Tables keep to the output's width, and lose nothing."""

import random

from resource_patch._cli.console import Console

HEADINGS = ["Application", "Units", "Memory request", "Memory in use", "Room to grow"]


def test_a_table_fits_80_columns_whatever_the_names(capsys):
    draw = random.Random(1)
    for _ in range(200):
        names = ["n" * draw.randint(1, 63) for _ in range(3)]
        last = draw.choice(["", "up to 3.93 GiB", "too large; 1023.99 MiB would fit"])
        rows = [HEADINGS, *([name, "10/10", "1023.99 MiB", "980 MiB !", last] for name in names)]
        Console(as_json=False).table(rows, indent=1)
        out = capsys.readouterr().out
        assert max(map(len, out.splitlines())) <= 80
        assert sorted(out.split()) == sorted(" ".join(map(" ".join, rows)).split())
        assert out.count("1023.99 MiB  ") >= 3


def test_a_pipe_takes_its_width_from_columns(capsys, monkeypatch):
    for columns, lines in (("", 2), ("200", 1), ("wide", 2)):
        monkeypatch.setenv("COLUMNS", columns)
        Console(as_json=False).say("word " * 30)
        assert capsys.readouterr().out.count("\n") == lines
