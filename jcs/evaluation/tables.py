"""Scores as tables for a spreadsheet, a README or a paper. Names stay text in each."""

import csv
import io
import re
from collections.abc import Sequence

from jcs.evaluation.scoring import METRICS, Scores

Cell = str | float | int | None
Table = list[list[Cell]]  # the first row holds the titles

LATEX_ESCAPES = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
}


def score_table(results: Sequence[Scores], per_scene: bool = True) -> Table:
    """A row for each scene and for each mean, with the metrics that apply."""
    metrics = [metric for metric in METRICS if any(scores.mean(metric) is not None for scores in results)]
    table: Table = [["Model", "Scene", *(METRICS[metric] for metric in metrics), "Protocol"]]
    for scores in results:
        mean = {"name": f"mean of {len(scores.items)}"} | {metric: scores.mean(metric) for metric in metrics}
        for item in [*(scores.items if per_scene else []), mean]:
            table.append([scores.label, item["name"], *(item[metric] for metric in metrics), scores.protocol])
    return table


def cell_text(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.4f}" if abs(cell) <= 1 else f"{cell:.2f}"
    return "" if cell is None else "".join(c if c.isprintable() else " " for c in str(cell))


def to_csv(table: Table) -> str:
    def guarded(cell: Cell) -> Cell:
        """A spreadsheet would run text that starts like a formula."""
        if not isinstance(cell, str):
            return cell
        return ("'" if cell.lstrip().startswith(("=", "+", "-", "@")) else "") + cell_text(cell)

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([map(guarded, row) for row in table])
    return text.getvalue()


def to_markdown(table: Table) -> str:
    titles, *rows = ([re.sub(r"([\\`*_\[\]<>|&~$!:@])", r"\\\1", cell_text(cell)) for cell in row] for row in table)
    return "".join(f"| {' | '.join(row)} |\n" for row in (titles, ["---"] * len(titles), *rows))


def to_latex(table: Table) -> str:
    titles, *rows = (
        " & ".join(cell_text(cell).translate(str.maketrans(LATEX_ESCAPES)) for cell in row) + r" \\" for row in table
    )
    columns = "".join("l" if isinstance(cell, str) else "r" for cell in table[-1])
    return "\n".join([rf"\begin{{tabular}}{{{columns}}}", titles, r"\hline", *rows, r"\end{tabular}", ""])
