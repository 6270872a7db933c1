"""What a command prints: results on standard output, with progress; notes and errors on standard error."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterator

from jcs import progress

# Seconds before progress is shown. A log file then gets lines ever more rarely, down to the second interval.
PATIENCE, LOG_INTERVAL = 4.0, 60.0

quiet = False  # on all but the first host of a cluster job


def say(message: str) -> None:
    if not quiet:
        print(_printable(message), flush=True)


def complain(message: object, label: str = "error") -> None:
    print(f"{label}:", _printable(" ".join(str(message).splitlines())), file=sys.stderr)


class Notes(logging.Handler):
    """Prints each of the library's announcements once, with the file that it is about."""

    def __init__(self) -> None:
        super().__init__()
        self.subject = ""
        self.printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        message = message if self.subject in message else f"{self.subject}: {message}"
        if message not in self.printed:
            self.printed.add(message)
            complain(message, getattr(record, "label", "note"))


notes = Notes()


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Print announcements, and show progress once the work has taken a while."""
    logger, finished = logging.getLogger("jcs"), threading.Event()
    logger.addHandler(notes)
    logger.propagate = False
    watcher = threading.Thread(target=_show_progress, args=(finished,), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
        logger.removeHandler(notes)
        logger.propagate = True
        notes.printed.clear()


def _show_progress(finished: threading.Event) -> None:
    started = time.monotonic()
    if finished.wait(PATIENCE) or quiet:
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    on_terminal = sys.stdout.isatty()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    bar = Progress(*columns, transient=True, speed_estimate_period=600, redirect_stderr=sys.stderr.isatty())
    task, next_line = bar.add_task("", total=None), 0.0
    with bar if on_terminal else contextlib.nullcontext(), contextlib.suppress(BrokenPipeError):
        while not finished.is_set():
            (doing, fraction), seconds = progress.current(), time.monotonic() - started
            bar.update(task, description=_printable(doing or "working"), completed=fraction or 0, total=fraction and 1)
            if not on_terminal and seconds > next_line:
                next_line, left = seconds + min(seconds, LOG_INTERVAL), bar.tasks[0].time_remaining
                done = f", {fraction:.0%} done" if fraction else ""
                say(f"[{seconds:.0f} s] {doing or 'working'}{done}{f', {left / 60:.0f} min left' if left else ''}")
            finished.wait(0.5)


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
