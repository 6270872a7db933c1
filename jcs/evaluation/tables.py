"""Scores as tables for a spreadsheet, a README or a paper. Names stay text in each."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from jcs.evaluation.labels import run_label, setting_names, shared_settings, short_paths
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
SWEPT = ("rate", "bpp", "noise")
# A larger set is given by its mean alone.
MOST_SCENES = 12
# The characters that fit across a two-column page at 10 pt, and those that the gap between columns takes.
PAGE_WIDTH, COLUMN_GAP = 107, 2.5
MISSING = "--"


class Row(NamedTuple):
    group: str  # the conditions that it shares with its rivals, such as "noise 0.01"
    label: str


Column = tuple[str, dict[Row, str]]  # its title and its cells, in LaTeX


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
    conditions = [
        {name: scores.settings.get(name, "default") for name in SWEPT} | {"data": data, "protocol": scores.protocol}
        for scores, data in zip(results, short_paths([scores.data for scores in results]), strict=True)
    ]
    varied = [name for name in conditions[0] if name not in shared_settings(conditions)]
    shared = shared_settings([scores.settings for scores in results])

    rows: dict[Row, list[Scores]] = {}
    figures: dict[str, dict[Row, dict[str, Any]]] = {}
    for scores, condition, label in zip(results, conditions, _row_labels(results, conditions, shared), strict=True):
        row = Row(", ".join(setting_names({name: condition[name] for name in varied[1:]})), label)
        rows.setdefault(row, []).append(scores)
        for title, item in ({str(condition[varied[0]]): _means(scores)} if varied else _by_scene(scores)).items():
            figures.setdefault(title, {})[row] = item

    costs = _cost_columns(rows)
    columns = [(_escape(title), _score_column(items)) for title, items in figures.items()] + costs
    blocks = _wrap(columns, PAGE_WIDTH - _width(_escape(row.label) for row in rows))
    at = ", ".join(setting_names({name: shared[name] for name in SWEPT if name in shared}))
    heading = _escape("PSNR (dB) / SSIM" + (f" by {varied[0]}" if varied else "") + (f" at {at}" if at else ""))
    span = min(len(figures), len(blocks[0]))
    lines = [_latex_row(["", rf"\multicolumn{{{span}}}{{c}}{{{heading}}}"]), rf"\cmidrule(lr){{2-{span + 1}}}"]
    for index, block in enumerate(blocks):
        lines += [r"\midrule"] * (index > 0) + _block_lines(block, list(rows))

    common = {name: conditions[0][name] for name in ("data", "protocol") if name not in varied} | shared
    notes = [", ".join(setting_names(common))]
    if "GMAC" in dict(costs):
        notes.append("GMAC: billions of multiply-adds per 256 x 256 scene")
    return _tabular("l" + "c" * len(blocks[0]), lines, notes)


def _row_labels(results: Sequence[Scores], conditions: list[dict[str, Any]], shared: dict[str, Any]) -> list[str]:
    """The model, its switches, and the settings that set it apart. Namesakes are numbered, never merged."""
    labels, seen = [], []
    models = short_paths([scores.model for scores in results])
    for scores, model, condition in zip(results, models, conditions, strict=True):
        label = run_label(model, scores.settings, without={*SWEPT, *shared})
        seen.append((label, condition))
        count = seen.count(seen[-1])
        labels.append(label if count == 1 else f"{label} ({count})")
    return labels


def _means(scores: Scores) -> dict[str, Any]:
    return {metric: scores.mean(metric) for metric in ("psnr", "ssim")}


def _by_scene(scores: Scores) -> dict[str, dict[str, Any]]:
    count = len(scores.items)
    scenes = {item["name"]: item for item in scores.items} if count <= MOST_SCENES else {}
    return scenes | ({f"Mean of {count}": _means(scores)} if count > 1 else {})


def _score_column(items: dict[Row, dict[str, Any]]) -> dict[Row, str]:
    """The best of each group is bold, as is any figure that ties with it as printed."""

    def figure(row: Row, metric: str, decimals: int) -> str:
        rivals = {
            other: round(item[metric], decimals)
            for other, item in items.items()
            if other.group == row.group and item[metric] is not None and math.isfinite(item[metric])
        }
        if row not in rivals:
            return MISSING
        text = f"{rivals[row]:.{decimals}f}"
        return rf"\textbf{{{text}}}" if len(rivals) > 1 and rivals[row] == max(rivals.values()) else text

    return {row: f"{figure(row, 'psnr', 2)} / {figure(row, 'ssim', 4)}" for row in items}


def _cost_columns(rows: dict[Row, list[Scores]]) -> list[Column]:
    """The costs that are known for any row. One that changes along a row is given as its range."""

    def span(counts: list[int | None], unit: float) -> str:
        values = sorted(count / unit for count in counts if count is not None)
        ends = (f"{value:.2g}" if 0 < value < 0.1 else f"{value:.2f}" for value in values[:1] + values[-1:])
        return "--".join(dict.fromkeys(ends)) or MISSING

    columns = [
        ("Params (M)", {row: span([scores.parameters for scores in own], 1e6) for row, own in rows.items()}),
        ("GMAC", {row: span([scores.multiply_adds for scores in own], 1e9) for row, own in rows.items()}),
    ]
    return [(title, cells) for title, cells in columns if set(cells.values()) != {MISSING}]


def _wrap(columns: list[Column], room: float) -> list[list[Column]]:
    """Into the fewest even blocks that fit, one below the other, in `room` characters."""
    widths = [_width([title, *cells.values()]) for title, cells in columns]
    for count in range(1, len(columns) + 1):
        across = math.ceil(len(columns) / count)
        if sum(max(widths[place::across]) for place in range(across)) <= room:
            break
    return [columns[start : start + across] for start in range(0, len(columns), across)]


def _width(cells: Iterable[str]) -> float:
    """In printed characters. Bold figures are wider by about one."""
    return max(len(re.findall(r"\\[a-z]+|\\.|[^{}]", cell)) for cell in cells) + COLUMN_GAP


def _block_lines(block: list[Column], rows: list[Row]) -> list[str]:
    lines = [_latex_row(["Model", *(title for title, _ in block)])]
    for group in dict.fromkeys(row.group for row in rows):
        lines.append(r"\midrule")
        if group:
            name = _escape(group[0].upper() + group[1:])
            lines.append(_latex_row([rf"\multicolumn{{{len(block) + 1}}}{{l}}{{\textit{{{name}}}}}"]))
        for row in rows:
            if row.group == group:
                lines.append(_latex_row([_escape(row.label), *(cells.get(row, MISSING) for _, cells in block)]))
    return lines


def _escape(text: str) -> str:
    # TeX would join two hyphens into a dash.
    return re.sub("-(?=-)", "-{}", cell_text(text).translate(str.maketrans(LATEX_ESCAPES)))


def _latex_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _tabular(alignment: str, lines: list[str], notes: Sequence[str] = ()) -> str:
    comments = [f"% {cell_text(note)}" for note in (r"Needs \usepackage{booktabs}", *notes) if note]
    body = [r"\toprule", *lines, r"\bottomrule"]
    return "\n".join([*comments, rf"\begin{{tabular}}{{{alignment}}}", *body, r"\end{tabular}", ""])
