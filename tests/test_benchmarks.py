"""The benchmarks run, at a tiny size. Their timings are never judged here."""

import pytest

from benchmarks.__main__ import MEASURE, main
from benchmarks.tables import SECTIONS, targets_table
from varlen_tutorial.teaching.chapter import choose_device
from varlen_tutorial.teaching.speed.results import RESULTS_FILE, load_results

OPTIONAL = ("torchrua", "encode")  # from benchmarks/requirements.txt


def test_a_tiny_run_measures_every_stored_case(tmp_path, capsys):
    device = choose_device()  # not the fixture: the simulated device has no memory to measure
    main(["--tiny", "--device", str(device), "--output", str(tmp_path / "results.json")])
    tiny, stored = load_results(tmp_path / "results.json"), load_results()
    assert set(tiny) == set(stored) == set(SECTIONS) == set(MEASURE)
    for name, section in tiny.items():
        assert list(section["cases"]) == list(stored[name]["cases"])
        for case, samples in section["cases"].items():
            assert {*samples, *OPTIONAL} == {*stored[name]["cases"][case], *OPTIONAL}
            assert all(min(values) > 0 for values in samples.values())
    assert f"device {device}" in capsys.readouterr().out


def test_every_target_was_measured_for_the_book():
    assert "not measured" not in targets_table(load_results())


def test_one_section_replaces_only_itself(tmp_path):
    path = tmp_path / "results.json"
    path.write_bytes(RESULTS_FILE.read_bytes())
    main(["--tiny", "--only", "memory", "--output", str(path)])
    before, after = load_results(), load_results(path)
    assert after.pop("memory") != before.pop("memory")
    assert after == before


def test_a_tiny_run_leaves_the_books_results_alone():
    before = RESULTS_FILE.read_bytes()
    main(["--tiny", "--only", "memory"])
    assert RESULTS_FILE.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--output", str(RESULTS_FILE)], "must not overwrite"),
        (["--output", "notes.txt"], "is not a results file"),
        (["--output", "missing/results.json"], "a folder that exists"),
        (["--device", "abacus"], "cannot run on that device"),
        (["--device", "meta"], "cannot run on that device"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(SystemExit):
        main(["--tiny", *arguments])
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out
