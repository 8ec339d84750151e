export PG_CONFIG

# As it was typed: make would otherwise expand any $ in the name.
override FILE := $(value FILE)
export FILE
PYTHON_IN_USE = $(or $(PYTHON),.venv/bin/python)
BUILD = $(MAKE) -s -j$(shell nproc)

# The libraries that this machine has a GPU for, by the files of its drivers. It does not ask our own
# code, so that the tests can tell a broken GPU from none. GPUS=cuda, GPUS=hip or GPUS= overrides it.
GPUS ?= $(strip $(if $(wildcard /dev/nvidia[0-9]* /usr/lib/wsl/lib/libcuda.so*),cuda) \
	$(if $(wildcard /dev/kfd),hip))
export GPUS

# A GPU library takes minutes to compile, so what runs only here leaves out those it cannot use.
RUN_HERE = demo demo-shards paper test test-long bench pictures
ifeq ($(filter cuda,$(GPUS)),)
$(RUN_HERE): export NVCC =
$(RUN_HERE): export WHY_NO_CUDA = no NVIDIA GPU was found
endif
ifeq ($(filter hip,$(GPUS)),)
$(RUN_HERE): export HIPCC =
$(RUN_HERE): export WHY_NO_HIP = no AMD GPU was found
endif

demo:
	@scripts/setup $(if $(FILE),demo,build)
	@$(BUILD)
	@scripts/cluster local $(if $(FILE),$(PYTHON_IN_USE) -m scripts.demo_file,psql -X -f scripts/demo.sql)

demo-shards:
	@scripts/setup build
	@$(BUILD)
	@scripts/shards 3 psql -X -f scripts/demo_shards.sql

paper:
	@scripts/setup build
	@$(BUILD)
	@scripts/cluster local scripts/paper "$${DIR:-.}"/query.raw "$${DIR:-.}"/reference.raw "$${DIR:-.}"/result.raw

test:
	@scripts/setup test $(ONLY)
	@$(BUILD) test-programs all
	@PYTHON=$(PYTHON_IN_USE) test/run $(ONLY)

test-long:
	@GPUSDTW_TEST_LONG=1 $(MAKE) -s test ONLY='$(or $(ONLY),engine neon server pooled fuzz sanitizers kills)'

bench:
	@scripts/setup bench
	@$(BUILD) all build/kernel_bench build/join_bench
	@SETTINGS="$$(awk '/MemTotal/ {print "shared_buffers = " int($$2 / 6) "kB"}' /proc/meminfo; \
		echo "max_worker_processes = $$(($$(nproc) + 8))")" \
		scripts/cluster run $(PYTHON_IN_USE) -m bench $(ONLY)

lint:
	@scripts/setup lint
	@PYTHON=$(PYTHON_IN_USE) scripts/lint

pictures:
	@scripts/setup bench
	@$(BUILD)
	@scripts/cluster run $(PYTHON_IN_USE) -m bench.pictures

deb:
	@scripts/setup deb
	@$(BUILD)
	@scripts/deb $(EXTVERSION)

conda:
	rattler-build build --recipe conda/recipe.yaml --channel conda-forge --output-dir build/conda

test-conda: conda
	@test/conda

test-image:
	@test/image

dist:
	@mkdir -p build
	git archive --prefix=gpusdtw-$(EXTVERSION)/ -o build/gpusdtw-$(EXTVERSION).zip HEAD

.PHONY: $(RUN_HERE) lint deb conda test-conda test-image dist
