import re
import shutil
import subprocess

import pytest

from jcs.evaluation.labels import short_paths
from jcs.evaluation.scoring import Scores
from jcs.evaluation.tables import scores_to_latex, to_latex

HOSTILE = r"[a]_&%$#{}~^\input{x}--<|>"


def scores(model, psnr, ssim=0.9, *, costs=(None, None), data="/home/someone/set", **settings):
    items = [{"name": f"scene{index}", "psnr": value, "ssim": ssim} for index, value in enumerate(psnr)]
    return Scores(model, data, "default", settings, items, 1.0, *costs)


def rows(latex):
    """The cells of each row, with bold as *."""
    lines = [re.sub(r"\\textbf\{(.*?)\}", r"*\1", line) for line in latex.splitlines() if line.endswith(r"\\")]
    return [line.removesuffix(r" \\").split(" & ") for line in lines]


def test_one_condition_sets_models_against_scenes():
    latex = scores_to_latex(
        [
            scores("/home/someone/net", [30, 20], 0.8, costs=(560_000, 73_600_000_000), rate=0.1, mask="m.mat"),
            scores("tv", [30.001, 24], 0.7, rate=0.1, mask="m.mat"),
        ]
    )
    assert rows(latex) == [
        ["", r"\multicolumn{3}{c}{PSNR (dB) / SSIM at rate 0.1}"],
        ["Model", "scene0", "scene1", "Mean of 2", "Params (M)", "GMAC"],
        ["net", "*30.00 / *0.8000", "20.00 / *0.8000", "25.00 / *0.8000", "0.56", "73.60"],
        ["tv", "*30.00 / 0.7000", "*24.00 / 0.7000", "*27.00 / 0.7000", "--", "--"],
    ]
    assert latex.count("m.mat") == 1 and "someone" not in latex
    assert all(rule in latex for rule in (r"\toprule", r"\midrule", r"\bottomrule")) and r"\hline" not in latex


def test_rates_are_columns_and_adaptive_has_its_own_row():
    results = [
        scores("net", [20, 22], rate=0.1, adaptive=False, costs=(None, 10**9)),
        scores("net", [30, 32], rate=0.25, costs=(None, 2 * 10**9)),
        scores("net", [33, 35], 0.8, rate=0.25, adaptive=True),
    ]
    assert rows(scores_to_latex(results))[1:] == [
        ["Model", "0.1", "0.25", "GMAC"],
        ["net", "21.00 / 0.9000", "31.00 / *0.9000", "1.00--2.00"],
        ["net, adaptive", "--", "*34.00 / 0.8000", "--"],
    ]
    assert rows(scores_to_latex(results[2:]))[-1][0] == "net, adaptive"


def test_noise_levels_are_groups_with_their_own_best():
    results = [
        scores(model, [psnr + 10 * rate], None, rate=rate, noise=noise)
        for model, noise, psnr in [("a", 0, 30), ("a", 0.1, 20), ("b", 0, 29), ("b", 0.1, 21)]
        for rate in (0.1, 0.2)
    ]
    assert rows(scores_to_latex(results))[2:] == [
        [r"\multicolumn{3}{l}{\textit{Noise 0}}"],
        ["a", "*31.00 / --", "*32.00 / --"],
        ["b", "30.00 / --", "31.00 / --"],
        [r"\multicolumn{3}{l}{\textit{Noise 0.1}}"],
        ["a", "21.00 / --", "22.00 / --"],
        ["b", "*22.00 / --", "*23.00 / --"],
    ]


def test_many_scenes_wrap_and_very_many_give_their_mean():
    ten = rows(scores_to_latex([scores("net", range(20, 30))]))
    assert max(map(len, ten)) <= 7
    assert [cell[:5] for row in ten if row[0] == "net" for cell in row[1:]] == [
        f"{psnr:.2f}" for psnr in [*range(20, 30), 24.5]
    ]
    assert rows(scores_to_latex([scores("net", range(100))]))[1:] == [
        ["Model", "Mean of 100"],
        ["net", "49.50 / 0.9000"],
    ]


def test_namesakes_stay_apart():
    assert [row[0] for row in rows(scores_to_latex([scores("net", [20]), scores("net", [21])]))[2:]] == [
        "net",
        "net (2)",
    ]
    assert short_paths(["/home/a/run", "/home/b/run", "/home/a/run", "/x/tv", "tv", "runs/c"]) == [
        "a/run", "b/run", "a/run", "x/tv", "tv", "runs/c",
    ]  # fmt: skip


def test_a_plain_table_blanks_repeated_labels_but_never_figures():
    table = [["Set", "Rate", "Model", "256²"]]
    table += [[data, rate, "trained here", "28.5 ± 0.1"] for data, rate in [("a", "0.1"), ("a", "0.2"), ("b", "0.2")]]
    latex, figure = to_latex(table), r"28.5 $\pm$ 0.1"
    assert rows(latex) == [
        ["Set", "Rate", "Model", r"256\textsuperscript{2}"],
        ["a", "0.1", "trained here", figure],
        ["", "0.2", "", figure],
        ["b", "0.2", "", figure],
    ]
    assert "{lrlr}" in latex and r"\toprule" in latex and latex.isascii()


def test_names_stay_text():
    latex = scores_to_latex([scores(HOSTILE, [20], data="a\n\\input{x}")])
    assert rows(latex)[-1][0].startswith(r"{[}a]\_\&\%\$\#\{\}\textasciitilde{}\textasciicircum{}\textbackslash{}input")
    assert all(line.startswith("%") for line in latex.splitlines() if r"\input" in line)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_tex_sets_the_tables_within_a_page(tmp_path):
    tables = [
        scores_to_latex([scores("net", range(20, 30))]),
        scores_to_latex([scores(model, range(20, 32), costs=(10**6, 10**11)) for model in ("a", HOSTILE)]),
        scores_to_latex([scores("net", [30], rate=r / 10, noise=n) for r in range(1, 8) for n in (0, 0.1)]),
        to_latex([["Name", "256²"], [HOSTILE, "1 ± 2"], ["*", None]]),
    ]
    preamble = r"\documentclass{article}\usepackage{booktabs}\textwidth 18cm\parindent 0pt\begin{document}"
    (tmp_path / "paper.tex").write_text("\n".join([preamble, *tables, r"\end{document}"]))
    tex = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True)
    assert tex.returncode == 0 and b"Overfull" not in tex.stdout, tex.stdout
