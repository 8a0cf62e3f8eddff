import pytest

from downslope import DataError, train
from downslope.cli import main
from downslope.training.options.keywords import worded


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("Try --splines or --degree 2.", "Try splines= or degree=2."),
        ("Pass --day-first or --month-first.", "Pass day_first=True or day_first=False."),
        (
            "its row's (--no-header), it's --penalty none",
            "its row's (header=False), it's penalty='none'",
        ),
        ("--test-size is a share", "test_size is a share"),
        (
            """'a --b' holds "it's --c". --missing '--d'""",
            """'a --b' holds "it's --c". missing='--d'""",
        ),
        ("a--b.csv, --c.csv and `fit --model FILE`", "a--b.csv, --c.csv and `fit --model FILE`"),
    ],
)
def test_flags_become_keywords_and_other_text_stays(flags, keywords):
    assert worded(flags) == keywords


def test_each_caller_is_told_in_their_own_terms(tmp_path, capsys):
    rows = "".join(f"{i % 7},{i},{2 * i}\n" for i in range(40))
    (path := tmp_path / "t.csv").write_text("a,b,y\n" + rows)
    main(["fit", str(path), "--target", "y", "--model", str(tmp_path / "m.json")])
    assert "with --drop." in " ".join(capsys.readouterr().out.split())
    model = train(path, "y")
    assert any("with drop=." in note for note in model.notes)
    assert "drop=." in model.summary()
    for method in (model.predict, model.evaluate):
        with pytest.raises(DataError, match="pass missing='some'"):
            method({"a": ["some", 1], "b": [1, 2], "y": [2, 4]})
