PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP := $(BIN)/python -m pip
TORCH := torch==2.16.0
CPU_INDEX := https://download.pytorch.org/whl/cpu
FAIRSEQ := $(shell grep -o 'fairseq-fixed==[0-9.]*' pyproject.toml)
IMPORT_HOOK := fairseq_reorder/plugins/import_hook.py fairseq_reorder/plugins/fairseq-reorder.pth
PACKAGE_INPUTS := $(BIN)/fairseq-train pyproject.toml setup.py $(IMPORT_HOOK)
COMMA := ,

.PHONY: install demo test test-full fuzz lint

install: .venv/.installed

# With CORPUS, SOURCE and TARGET, the default systems are trained on that corpus at full length.
demo: .venv/.core-installed
ifdef CORPUS
	$(if $(and $(SOURCE),$(TARGET)),,$(error CORPUS requires SOURCE and TARGET, such as SOURCE=en TARGET=ko))
	$(PIP) install --quiet -e ".[ctranslate2$(addprefix $(COMMA),$(filter ja ko zh,$(SOURCE) $(TARGET)))]"
	printf 'source: %s\ntarget: %s\ndata:\n  corpus: |-\n    %s\n' $(SOURCE) $(TARGET) "$$CORPUS" \
		| $(BIN)/fairseq-reorder run - --out runs/$(SOURCE)-$(TARGET)
else
	$(BIN)/python examples/demo/grammar.py runs/demo-corpus
	$(BIN)/fairseq-reorder run examples/demo/experiment.yaml --out runs/demo
	@echo "The demo corpus is synthetic. For a real one: make demo CORPUS=FILE SOURCE=en TARGET=ko"
endif

test: install
	$(BIN)/python -m pytest -n 2 --dist loadgroup -m "not full"

test-full: install
	$(PIP) install -e ".[bllip]"
	$(BIN)/python -m fairseq_reorder.syntax.parsers.models bllip
	$(BIN)/python -m pytest

fuzz: install
	ulimit -d 2000000 && ulimit -t 900 && FUZZ_CASES=50000 FUZZ_SEED=$$(date +%s) \
		$(BIN)/python -m pytest tests/test_fuzzing.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy fairseq_reorder
	$(BIN)/lint-imports --no-logo

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

# PyPI's torch brings gigabytes of CUDA. Without a GPU, take the CPU build if its index answers.
# fairseq is compiled here, since an isolated build would fetch a second torch. Translation uses only
# its first three extensions; the others include torch's headers, and take most of the build time.
$(BIN)/fairseq-train: .venv/pyvenv.cfg
	nvidia-smi -L >/dev/null 2>&1 || $(PIP) install --retries 1 -i $(CPU_INDEX) $(TORCH) || true
	$(PIP) install $(TORCH) cython numpy setuptools
	env -u CUDA_HOME $(PIP) download --no-build-isolation --no-deps --no-binary fairseq-fixed \
		-d .venv/src $(FAIRSEQ)
	tar -xzf .venv/src/fairseq_fixed-*.tar.gz -C .venv/src --strip-components 1
	sed -i.orig 's/^cmdclass = .*/del extensions[3:]; &/' .venv/src/setup.py
	env -u CUDA_HOME CXXFLAGS=-g0 $(PIP) install --no-build-isolation --no-deps .venv/src/
	rm -r .venv/src

.venv/.core-installed: $(PACKAGE_INPUTS)
	$(PIP) install -e .
	touch $@

.venv/.installed: $(PACKAGE_INPUTS)
	$(PIP) install -e ".[dev]"
	$(BIN)/python -m fairseq_reorder.syntax.parsers.models
	touch .venv/.core-installed $@
