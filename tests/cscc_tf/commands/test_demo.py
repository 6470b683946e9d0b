import pandas as pd

from cscc_tf.commands import demo


def test_the_demo_runs_both_studies_and_says_that_they_are_synthetic(
    cscc, tiny_backbone, tmp_path, monkeypatch
):
    monkeypatch.setattr(demo, "PATIENTS", 20)
    settings = ["tile.size=64", f"backbone={tiny_backbone}", "epochs=1", "validation.misclassified=0"]
    result = cscc("demo", "--out", tmp_path, *(word for setting in settings for word in ("--set", setting)))
    assert result.exit_code == 0, result.output
    for report in (tmp_path / folder / "report.html" for folder in ("", "risk", "grade")):
        assert str(report) in result.output and "This cohort is synthetic" in report.read_text()
    assert result.output.split()[-3:] == ["cscc", "view", str(tmp_path / "risk")]
    assert {"ajcc8", "bwh"} <= set(pd.read_csv(tmp_path / "risk" / "delong.csv").against)
