export PG_CONFIG

# As it was typed: make would otherwise expand any $ in the name.
override FILE := $(value FILE)
export FILE
PYTHON_IN_USE = $(or $(PYTHON),.venv/bin/python)
BUILD = $(MAKE) -s -j$(shell nproc)

demo:
	@scripts/setup build
	@$(BUILD)
	@scripts/cluster run psql -X $(if $(FILE),-f scripts/demo_file.sql <"$$FILE",-f scripts/demo.sql)

demo-shards:
	@scripts/setup build
	@$(BUILD)
	@scripts/shards 3 psql -X -f scripts/demo_shards.sql

paper:
	@scripts/setup build
	@$(BUILD)
	@scripts/cluster run scripts/paper "$${DIR:-.}"/query.raw "$${DIR:-.}"/reference.raw "$${DIR:-.}"/result.raw

test:
	@scripts/setup test
	@$(BUILD) all test-programs
	@PYTHON=$(PYTHON_IN_USE) test/run $(ONLY)

test-long:
	@$(MAKE) -s test ONLY='fuzz sanitizers kills'

bench:
	@scripts/setup bench
	@$(BUILD) all build/kernel_bench build/join_bench
	@SETTINGS="$$(awk '/MemTotal/ {print "shared_buffers = " int($$2 / 6) "kB"}' /proc/meminfo)" \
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

dist:
	@mkdir -p build
	git archive --prefix=gpusdtw-$(EXTVERSION)/ -o build/gpusdtw-$(EXTVERSION).zip HEAD

.PHONY: demo demo-shards paper test test-long bench pictures lint deb dist
