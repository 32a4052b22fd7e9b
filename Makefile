# Every target installs what it needs into .venv, from the locked versions.
PYTHON ?= python3
# Many tests wait, so it takes this many to keep two cores busy.
WORKERS ?= 4
export PATH := $(CURDIR)/.venv/bin:$(PATH):/usr/sbin:/sbin
TEST_PACKAGES := udev umockdev iproute2 mount util-linux procps git ethtool e2fsprogs openssl systemd
HARDWARE_TESTS := .venv/bin/pytest --disable-plugin-autoload -p pytest_timeout tests/hardware
CLUSTERS := cluster-dra cluster-device-plugin cluster-dra-restarts cluster-1.33.4
BETA_TESTS := tests/cluster/dra/test_beta_apis.py
RESTART_TESTS := tests/cluster/dra/test_restarts.py
VOLUME_TESTS := tests/image/test_volumes.py
COMING_BACK_TESTS := tests/image/test_coming_back.py
LOCK := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

.PHONY: demo test test-cluster test-hardware test-gpu soak bench lint format protos schema deploy lock bytecode
.PHONY: rigs image test-image test-chart test-volumes test-coming-back reboot-race waiting-pods
.PHONY: $(CLUSTERS) cluster-1.32.3

demo: .venv/runtime bytecode
	@.venv/bin/python -c 'import pyudev; pyudev.Context()' 2>/dev/null || scripts/need-packages libudev1
	@.venv/bin/devherd demo

# Without the packages, the tiers that need them are left out by name.
test: .venv/development bytecode
	-@scripts/need-packages $(TEST_PACKAGES)
	.venv/bin/pytest --numprocesses $(WORKERS) --dist worksteal

# What the tests would otherwise install as they go.
rigs:
	scripts/need-packages $(TEST_PACKAGES)
	scripts/need-helm
	tests/rigs/cluster/install.sh
	K8S_VERSION=1.33.4 tests/rigs/cluster/install.sh

test-cluster: .venv/development bytecode
	@scripts/need-packages $(TEST_PACKAGES)
	@$(MAKE) --no-print-directory --jobs 3 --output-sync --keep-going $(CLUSTERS)

# Each has a cluster of its own. They mostly wait, so three run side by side.
cluster-dra:
	tests/rigs/cluster/test.sh tests/cluster/dra --ignore $(BETA_TESTS) --ignore $(RESTART_TESTS)

cluster-dra-restarts:
	tests/rigs/cluster/test.sh $(RESTART_TESTS)

cluster-device-plugin: .venv/development bytecode
	tests/rigs/cluster/test.sh tests/cluster --ignore tests/cluster/dra

cluster-1.33.4 cluster-1.32.3: cluster-%:
	K8S_VERSION=$* tests/rigs/cluster/test.sh $(BETA_TESTS)

test-image:
	@$(MAKE) --no-print-directory --jobs 2 --output-sync test-chart test-volumes
	@$(MAKE) --no-print-directory test-coming-back

# The cluster has no network, so Helm and the image come first.
image: .venv/development
	@scripts/need-packages $(TEST_PACKAGES)
	scripts/need-helm
	tests/rigs/image/build.sh

test-chart: image
	tests/rigs/cluster/test.sh tests/image --ignore $(COMING_BACK_TESTS) --ignore $(VOLUME_TESTS) --verbose

test-volumes: image
	tests/rigs/cluster/test.sh $(VOLUME_TESTS) --verbose

# These choose device numbers, which the whole machine shares, so nothing may run beside them.
test-coming-back: image
	tests/rigs/cluster/test.sh $(COMING_BACK_TESTS) --verbose

# The guest is emulated and compiles Python slowly, so the bytecode is made out here.
test-hardware: .venv/development
	@scripts/need-packages $(TEST_PACKAGES)
	tests/rigs/guest/install.sh
	.venv/bin/python -m compileall -q chassis devherd discovery plugins protos .venv/lib
	PYTHONDONTWRITEBYTECODE= $(HARDWARE_TESTS) --collect-only -qq
	tests/rigs/guest/run.sh $(HARDWARE_TESTS) --verbose --timeout 900

# Without the other tiers' conftest, which hides the machine's /dev.
test-gpu: .venv/development
	.venv/bin/pytest --confcutdir tests/real_gpu tests/real_gpu --verbose

soak: .venv/development bytecode
	@scripts/need-packages $(TEST_PACKAGES)
	.venv/bin/python -m tests.soak $(SOAK_ARGS)

bench: .venv/development bytecode
	@scripts/need-packages $(TEST_PACKAGES)
	.venv/bin/python -m tests.bench --json build/bench.json $(BENCH_ARGS)

waiting-pods: .venv/development bytecode
	@scripts/need-packages $(TEST_PACKAGES)
	tests/rigs/cluster/install.sh
	tests/rigs/cluster/run.sh .venv/bin/python -m tests.bench.waiting_pods $(BENCH_ARGS)

reboot-race: .venv/development bytecode
	@scripts/need-packages $(TEST_PACKAGES)
	tests/rigs/cluster/install.sh
	scripts/need-helm
	tests/rigs/image/build.sh
	.venv/bin/python -m tests.reboot $(REBOOT_ARGS)

lint: .venv/development
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

format: .venv/development
	.venv/bin/ruff format .
	.venv/bin/ruff check --fix .

protos: .venv/development
	scripts/generate-stubs .

schema: .venv/development
	.venv/bin/devherd schema > docs/config.schema.json

# The chart's values schema and the plain manifest.
deploy: .venv/development
	scripts/generate-deploy .

# Needs uv. Keeps the locked versions where pyproject.toml allows them.
lock:
	$(LOCK) pyproject.toml -o requirements.lock
	$(LOCK) pyproject.toml --extra dev -c requirements.lock -o requirements-dev.lock

# Where Python may not write bytecode, each of the many starts would compile it all anew.
bytecode: | .venv/bin/pip
	@.venv/bin/python -m compileall -q chassis devherd discovery plugins protos

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "devherd needs Python 3.11 or later; name one with PYTHON=" >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/need-packages python3-venv
	$(PYTHON) -m venv .venv

.venv/runtime: requirements.lock pyproject.toml | .venv/bin/pip
	.venv/bin/pip install --quiet --requirement requirements.lock
	.venv/bin/pip install --quiet --no-deps --constraint requirements-dev.lock --editable .
	@touch $@

.venv/development: requirements-dev.lock .venv/runtime
	.venv/bin/pip install --quiet --requirement requirements-dev.lock
	@touch $@
