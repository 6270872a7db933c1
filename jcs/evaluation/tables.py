"""Scores as tables for a spreadsheet, a README or a paper. Names stay text in each."""

import csv
import io
import math
import re
from collections.abc import Sequence
from typing import Any

from jcs.evaluation.labels import setting_names, short_paths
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
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "²": r"\textsuperscript{2}",
    "°": r"\textdegree{}",
}
# The settings that a paper's table runs along its columns. Any other names a row.
SWEPT = ("rate", "noise")
# A larger set is given by its mean alone.
MOST_SCENES = 12
# The characters that fit across a two-column page at 10 pt, and those that the gap between columns takes.
PAGE_WIDTH, COLUMN_GAP = 100, 2.5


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
    """Any table in booktabs. A label that repeats the one above it is left blank."""
    titles, *rows = ([cell_text(cell) for cell in row] for row in table)
    columns = list(zip(titles, *rows, strict=True))
    numeric = [all(re.fullmatch(r"[-\d.,±/ ]*", cell) for cell in column[1:]) for column in columns]
    constant = [len(set(column[1:])) == 1 and not number for column, number in zip(columns, numeric, strict=True)]
    grouped = len({row[0] for row in rows}) < len(rows)
    lines = [_latex_row([_escape(title) for title in titles]), r"\midrule"]
    for above, row in zip([None, *rows], rows, strict=False):
        if above is not None:
            lines += [r"\addlinespace"] * (grouped and row[0] != above[0])
            repeated = next((i for i, cell in enumerate(row) if cell != above[i]), 0)
            row = ["" if i < repeated or constant[i] else cell for i, cell in enumerate(row)]
        lines.append(_latex_row([_escape(cell) for cell in row]))
    return _tabular("l" + "".join("r" if number else "l" for number in numeric[1:]), lines)


def scores_to_latex(results: Sequence[Scores]) -> str:
    """A paper's table of PSNR / SSIM in booktabs, with a row for each model and the best of each column in bold.

    The columns are the scenes, or else the first of rate, noise, data and protocol that varies. Any more that
    vary split the rows into groups. Columns that would not fit across a page continue below.
    """
    data = short_paths([scores.data for scores in results])
    conditions = [
        {name: scores.settings.get(name, "default") for name in SWEPT} | {"data": source, "protocol": scores.protocol}
        for scores, source in zip(results, data, strict=True)
    ]
    varied = [name for name in conditions[0] if any(c[name] != conditions[0][name] for c in conditions)]
    shared = {
        name: value
        for name, value in results[0].settings.items()
        if all(scores.settings.get(name) == value for scores in results)
    }

    # PSNR and SSIM by group, row and column; and the results behind each row.
    groups: dict[str, dict[str, dict[str, dict[str, Any]]]] = {}
    behind: dict[tuple[str, str], list[Scores]] = {}
    for scores, condition, label in zip(results, conditions, _row_labels(results, conditions, shared), strict=True):
        group = ", ".join(setting_names({name: condition[name] for name in varied[1:]}))
        cells = {str(condition[varied[0]]): _means(scores)} if varied else _scene_cells(scores)
        groups.setdefault(group, {}).setdefault(label, {}).update(cells)
        behind.setdefault((group, label), []).append(scores)

    titles = list(dict.fromkeys(title for rows in groups.values() for cells in rows.values() for title in cells))
    costs = _cost_columns(behind)
    taken = sum(map(_width, [[label for _, label in behind], *([title, *c.values()] for title, c in costs.items())]))
    blocks = _split(titles, int((PAGE_WIDTH - taken) // _width([*titles, "00.00 / 0.0000"])))
    left, across = 1 + len(costs), len(blocks[0])

    at = ", ".join(setting_names({name: shared[name] for name in SWEPT if name in shared}))
    heading = "PSNR (dB) / SSIM" + (f" by {varied[0]}" if varied else "") + (f" at {at}" if at else "")
    lines = [
        _latex_row([""] * left + [rf"\multicolumn{{{across}}}{{c}}{{{_escape(heading)}}}"]),
        rf"\cmidrule(l){{{left + 1}-{left + across}}}",
    ]
    for block in blocks:
        first = block is blocks[0]
        lines += [r"\midrule"] * (not first)
        lines.append(_latex_row([*(["Model", *costs] if first else [""] * left), *map(_escape, block)]))
        for group, rows in groups.items():
            lines.append(r"\midrule")
            if group:
                name = _escape(group[0].upper() + group[1:])
                lines.append(_latex_row([rf"\multicolumn{{{left + across}}}{{l}}{{\textit{{{name}}}}}"]))
            for label, cells in rows.items():
                figures = (_score_cell(cells.get(t), [row[t] for row in rows.values() if t in row]) for t in block)
                cost = (column[group, label] if first else "" for column in costs.values())
                lines.append(_latex_row([_escape(label), *cost, *figures]))

    common = {name: conditions[0][name] for name in ("data", "protocol") if name not in varied} | shared
    notes = [
        ", ".join(setting_names(common)),
        "GMAC: billions of multiply-adds per 256 x 256 scene" * ("GMAC" in costs),
    ]
    return _tabular("l" + "r" * len(costs) + "c" * across, lines, notes)


def _row_labels(results: Sequence[Scores], conditions: list[dict[str, Any]], shared: dict[str, Any]) -> list[str]:
    """The model, its switches, and the settings that set it apart. Namesakes are numbered, never merged."""
    labels, seen = [], []
    models = short_paths([scores.model for scores in results])
    for scores, model, condition in zip(results, models, conditions, strict=True):
        own = {k: v for k, v in scores.settings.items() if k not in SWEPT and (v is True or k not in shared)}
        label = ", ".join([model, *setting_names(own)])
        seen.append((label, condition))
        count = seen.count(seen[-1])
        labels.append(label if count == 1 else f"{label} ({count})")
    return labels


def _means(scores: Scores) -> dict[str, Any]:
    return {metric: scores.mean(metric) for metric in ("psnr", "ssim")}


def _scene_cells(scores: Scores) -> dict[str, dict[str, Any]]:
    count = len(scores.items)
    scenes = {item["name"]: item for item in scores.items} if count <= MOST_SCENES else {}
    return scenes | ({f"Mean of {count}": _means(scores)} if count > 1 else {})


def _cost_columns(behind: dict[tuple[str, str], list[Scores]]) -> dict[str, dict[tuple[str, str], str]]:
    """The costs that are known for any row. One that changes along a row is given as its range."""

    def span(counts: list[int | None], unit: float) -> str:
        values = sorted(count / unit for count in counts if count is not None)
        ends = (f"{value:.2g}" if 0 < value < 0.1 else f"{value:.2f}" for value in values[:1] + values[-1:])
        return "--".join(dict.fromkeys(ends)) or "--"

    columns = {
        "Params (M)": {row: span([scores.parameters for scores in own], 1e6) for row, own in behind.items()},
        "GMAC": {row: span([scores.multiply_adds for scores in own], 1e9) for row, own in behind.items()},
    }
    return {title: cells for title, cells in columns.items() if set(cells.values()) != {"--"}}


def _score_cell(cell: dict[str, Any] | None, column: list[dict[str, Any]]) -> str:
    """Figures that tie as printed are all bold."""

    def figure(value: float | None, metric: str, decimals: int) -> str:
        if value is None:
            return "--"
        rivals = [round(other[metric], decimals) for other in column if other[metric] is not None]
        text = f"{value:.{decimals}f}"
        return rf"\textbf{{{text}}}" if len(rivals) > 1 and round(value, decimals) == max(rivals) else text

    return "--" if cell is None else f"{figure(cell['psnr'], 'psnr', 2)} / {figure(cell['ssim'], 'ssim', 4)}"


def _width(cells: list[str]) -> float:
    return max(map(len, cells)) + COLUMN_GAP


def _split(titles: list[str], most: int) -> list[list[str]]:
    """Into the fewest blocks of at most this length, as even as can be."""
    length = math.ceil(len(titles) / math.ceil(len(titles) / max(most, 1)))
    return [titles[start : start + length] for start in range(0, len(titles), length)]


def _escape(text: str) -> str:
    # TeX would join two hyphens into a dash.
    return re.sub("-(?=-)", "-{}", cell_text(text).translate(str.maketrans(LATEX_ESCAPES)))


def _latex_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _tabular(alignment: str, lines: list[str], notes: Sequence[str] = ()) -> str:
    comments = [f"% {cell_text(note)}" for note in (r"Needs \usepackage{booktabs}", *notes) if note]
    body = [r"\toprule", *lines, r"\bottomrule"]
    return "\n".join([*comments, rf"\begin{{tabular}}{{{alignment}}}", *body, r"\end{tabular}", ""])
