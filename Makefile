PYTHON ?= python3
BIN := .venv/bin
CORE_INSTALLED := .venv/.core-installed
INSTALLED := .venv/.installed
EXTRAS_INSTALLED := .venv-extras/.installed
QE_INSTALLED := .programs/qe/.installed
AXE := .programs/axe/node_modules/axe-core/axe.min.js
ORB_INSTALLED := .programs/orb/.installed
# Packages are installed uncompiled, which is quicker only as long as Python may keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE
TORCH := $(shell grep '^torch==' constraints.txt)

.PHONY: install install-extras install-qe install-axe install-orb demo test test-quick test-long test-extras test-orb lint docs

install: $(INSTALLED)

install-extras: $(EXTRAS_INSTALLED)

# Debian's Quantum ESPRESSO is older than the HUBBARD card, so the tests use this one beside it.
install-qe: $(QE_INSTALLED)

# The pages' accessibility is tested with axe-core, which needs npm.
install-axe: $(AXE)

# orb-models 0.6 and later need Python 3.12, which micromamba brings.
install-orb: $(ORB_INSTALLED)

demo: $(CORE_INSTALLED)
	$(BIN)/made run demo

# Three workers keep two cores busy, as some tests wait for Ray, SLURM or a browser.
test: $(INSTALLED)
	$(BIN)/pytest -n 3 --dist loadfile --ignore tests/extras -m "not long"

test-long: $(INSTALLED)
	$(BIN)/pytest -n 2 --ignore tests/extras -m long

# It keeps its cache, so that the engine's arrays are exported once.
test-quick: $(INSTALLED)
	MADE_TEST_CACHE=$(CURDIR)/.pytest_cache/made $(BIN)/pytest -n 2 --dist loadfile --ignore tests/extras -m "not slow and not long"

docs: $(INSTALLED)
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# MACE pins an old e3nn, so the extras get an environment of their own.
test-extras: $(EXTRAS_INSTALLED)
	.venv-extras/bin/pytest -n 2 --dist loadfile tests/extras

test-orb: $(ORB_INSTALLED)
	.programs/orb/bin/pytest tests/extras/test_orb.py

$(AXE):
	npm install --silent --no-save --prefix .programs/axe axe-core@4.12.1

$(QE_INSTALLED):
	$(call from_conda_forge,$(@D),qe=7.5)
	@touch $@

$(ORB_INSTALLED): pyproject.toml constraints-orb.txt
	$(call from_conda_forge,$(@D),python=3.12 pip 'pytorch=$(subst torch==,,$(TORCH))=cpu_generic*')
	$(@D)/bin/pip install --quiet --no-compile --constraint constraints-orb.txt hypothesis pytest --editable '.[orb]'
	@touch $@

$(CORE_INSTALLED): pyproject.toml constraints.txt
	$(call set_up,.venv,constraints.txt)

$(INSTALLED): pyproject.toml constraints.txt
	$(call set_up,.venv,constraints.txt,dev$(,)docs$(,)lint$(,)llm$(,)mcp$(,)parquet$(,)ray$(,)rl$(,)slurm$(,)tensorboard)
	@touch $(CORE_INSTALLED)

$(EXTRAS_INSTALLED): pyproject.toml constraints-extras.txt
	$(call set_up,.venv-extras,constraints-extras.txt,dev$(,)orb$(,)mace$(,)chgnet$(,)chemeleon$(,)matminer$(,)pyxtal$(,)mp)

define from_conda_forge
	@command -v micromamba > /dev/null || { echo "This needs micromamba on PATH." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(CURDIR)/$(1) --override-channels --channel conda-forge $(2)
endef

, := ,
define set_up
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "MADE needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(1)
	$(1)/bin/pip install --quiet --upgrade pip
	$(1)/bin/pip install --quiet --no-compile --constraint $(2) $(TORCH) --editable '.$(if $(3),[$(3)])'
	@touch $@
endef
