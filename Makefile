PYTHON ?= python$(shell cat .python-version)
BIN = .venv/bin

.PHONY: demo test lint notebooks browser

demo: .venv/.installed
	$(BIN)/jcs demo --out demo --force

test: .venv/.installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal --ignore tests/browser

browser: .venv/.installed-browser
	@command -v chromium >/dev/null || { echo "put chromium on PATH, as Debian's package of that name does" >&2; exit 1; }
	$(BIN)/pytest -q tests/browser

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: .venv/.installed-dev
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter execute notebooks/*.ipynb

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

.venv/.installed-browser: .venv/.installed-dev
	$(BIN)/pip install -q playwright
	touch $@
