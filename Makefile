PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
DRFACT := $(BIN)/drfact

.PHONY: install parser demo test lint faults resolve indices experiments bench bench-gpu pack-gpu got-experiments
.DEFAULT_GOAL := install

install: $(VENV)/.installed

$(VENV)/.installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[test,lint,got,ray]"
	$(BIN)/python -c "import en_core_web_sm" 2>/dev/null || $(MAKE) --no-print-directory parser || \
		echo "spaCy's model was not installed. Only the thought graph needs it: run make parser."
	touch $@

# spaCy's English model is not on PyPI. It comes from conda-forge, or else from spaCy's releases.
parser:
ifneq ($(shell command -v micromamba),)
	micromamba create --yes --quiet --no-deps --prefix $(abspath $(VENV))/conda \
		--channel conda-forge spacy-model-en_core_web_sm
	find $(VENV)/conda -type d -name 'en_core_web_sm*' -prune -exec cp -r {} \
		"$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')" \;
	rm -rf $(VENV)/conda
else
	$(BIN)/python -m spacy download en_core_web_sm
endif

ASK = $(DRFACT) ask --index indices/demo --top 1

demo: install
	$(DRFACT) index examples/station indices/demo.txt --out indices/demo
	$(ASK) "How cold is the freezer for tissue?"
	$(ASK) "Why are crossings sometimes cancelled?"
	$(ASK) "Which medicine cures the illness that mosquitoes transmit?"
	$(ASK) "Which was built first, the Petrel or the Kittiwake?"
	$(ASK) "How do I order a chemical?"
	$(ASK) "What is the wifi password?"

test: install
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

# Hundreds of kills, and many more generated inputs. SMALL_DISK=DIR also fills that file system.
faults: install
	ALL_FAULTS=1 $(BIN)/python -m pytest -k "test_faults or damage or limits or properties or generated or any_changes or jax or interrupted or fewer_hops"

resolve: install
	$(BIN)/python .ci/resolve.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy drfact

include indices/recipes.mk
include experiments/recipes.mk
include experiments/bench/recipes.mk
include experiments/gpu/recipes.mk
include experiments/got/recipes.mk
include experiments/answers/recipes.mk
