# Every target sets up .venv by itself. `make help` lists them.

PYTHON ?= python3
BIN := .venv/bin
# mwparserfromhell has no wheel for Python 3.14. This setting lets it install as pure Python where there is no compiler.
PIP := WITH_EXTENSION=optional $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile

# LANG is also the locale. Only a value on make's command line names Wikipedias, and no child process sees that one.
ifeq ($(origin LANG),command line)
WIKIS := $(LANG)
unexport LANG
MAKEOVERRIDES =
endif

# A variable counts only on make's command line, because names such as DATA are common in the environment.
given = $(if $(filter command line,$(origin $1)),$(value $1))
quoted = '$(subst ','\'',$1)'
flag = $(if $(call given,$2),$1 $(call quoted,$(call given,$2)))
data = $(call flag,--data,DATA)
# WIKIDATA is a file, a mirror's URL or folder, or "mirror" for the one that the build uses.
is_mirror = $(or $(filter http://% https://%,$(WIKIDATA)),$(wildcard $(WIKIDATA)/.))
sitelinks = $(if $(filter mirror,$(WIKIDATA)),$(call flag,--mirror,MIRROR),$(call flag,$(if $(is_mirror),--mirror),WIKIDATA))

.PHONY: help demo dictionaries train serve test test-system lint benchmark
.DEFAULT_GOAL := help

help:
	@echo 'make demo                    the whole path on a miniature wiki; downloads only the encoder'
	@echo 'make dictionaries LANG=ja    tables and a store: [MIRROR=URL|DIR] [DATA=DIR] [WIKIDATA=FILE|mirror] [ARGS=...]'
	@echo '                             LANG="en ja" builds both'
	@echo '                             FROM=PACK pulls a language that someone has packed'
	@echo 'make train TASK=ted          train and score: [DATASET=DIR] [DATA=DIR] [ARGS=...]'
	@echo '                             TASK is mldoc, ted, shinra, sib200 or a file of your own'
	@echo 'make serve                   the explorer, on http://127.0.0.1:8000: [DATA=DIR] [ARGS=...]'
	@echo 'make test                    the tests, which need no network'
	@echo 'make test-system             the slow tests: Chromium, the examples in the manual, the wheel, and runs in several processes'
	@echo 'make lint                    ruff, mypy, import-linter, and one assignment to a line'
	@echo 'make benchmark MIRROR=DIR    speed beside wikipedia2vec and an earlier commit: [LANG=fr] [COMMIT=HASH] [ARGS=...]'
	@echo 'For every other command:     .venv/bin/mboe --help'

demo: .venv/.train
	@$(BIN)/mboe demo $(data) $(call given,ARGS)

dictionaries: .venv/.core
ifneq ($(call given,FROM),)
	@$(if $(call given,WIKIDATA),$(error A pack brings its own items. Leave out WIKIDATA))
	@$(BIN)/mboe pull $(call flag,,FROM) $(call flag,--lang,LANG) $(data) $(call given,ARGS)
else
	@$(if $(WIKIS),,$(error Name the Wikipedias on the command line, as in: make dictionaries LANG=ja))
	@$(if $(and $(call given,WIKIDATA),$(filter --mirror% --data%,$(call given,ARGS))),$(error ARGS reach only the build. With WIKIDATA, give MIRROR=... and DATA=...))
	@$(if $(call given,WIKIDATA),$(BIN)/mboe wikidata $(sitelinks) $(data))
	@$(BIN)/mboe build $(foreach wiki,$(WIKIS),$(call quoted,$(wiki))) $(call flag,--mirror,MIRROR) $(data) $(call given,ARGS)
endif

train: .venv/.train
	@$(if $(call given,TASK),,$(error Name the task, as in: make train TASK=ted))
	@$(BIN)/mboe train $(call flag,,TASK) $(call flag,--dataset,DATASET) $(call flag,--lang,LANG) $(data) $(call given,ARGS)

# Ctrl-C is how the server stops, so its status, 130, is no failure.
serve: .venv/.serve
	@trap : INT; $(BIN)/mboe serve $(data) $(call given,ARGS) || [ $$? -eq 130 ]

test: .venv/.dev
	$(PYTEST) -m 'not system' $(call given,ARGS)

test-system: .venv/.dev
	$(PYTEST) -m system $(call given,ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python tools/parallel_assignments.py mboe annotate core dictionaries pipeline train tests benchmarks tools
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.core
	@$(BIN)/python -m benchmarks.speed $(WIKIS) $(call flag,--mirror,MIRROR) $(call flag,--commit,COMMIT) $(call given,ARGS)

# Dictionaries need no torch, so it is installed only for the targets that train.
.venv/.core: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "mboe needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	@echo 'Installing mboe into .venv' >&2
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@$(PIP) -e . >&2
	@touch $@

.venv/.train: .venv/.core
	@echo 'Installing torch and transformers into .venv' >&2
	@$(PIP) -e '.[train]' >&2
	@touch $@

.venv/.serve: .venv/.core
	@$(PIP) -e '.[serve]' >&2
	@touch $@

.venv/.dev: .venv/.train
	@$(PIP) -e '.[train,serve,spacy,dask,dev]' >&2
	@touch $@
