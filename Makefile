PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DRFACT := $(BIN)/drfact

.PHONY: install demo test lint indices experiments
.DEFAULT_GOAL := install

install: $(VENV)/.installed

$(VENV)/.installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[test,lint]"
	touch $@

demo: install
	$(DRFACT) index indices/demo.txt --out indices/demo
	$(DRFACT) ask "What do sea otters eat?" --index indices/demo --top 1
	$(DRFACT) ask "What treats the disease that mosquitoes spread?" --index indices/demo --top 1
	$(DRFACT) ask "What does the port that the ferry Quillon sails to export?" --index indices/demo --top 1
	$(DRFACT) ask "Which bark does the drug that treats what mosquitoes spread come from?" --index indices/demo --top 1

test: install
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy drfact

include indices/recipes.mk
include experiments/recipes.mk
