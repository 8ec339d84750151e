export PG_CONFIG
PYTHON_IN_USE = $(or $(PYTHON),.venv/bin/python)
BUILD = $(MAKE) -s -j$(shell nproc)

demo:
	@scripts/setup build
	@$(BUILD)
	@scripts/cluster run psql -X -f scripts/demo.sql

test:
	@scripts/setup test
	@$(BUILD) all test-programs
	@PYTHON=$(PYTHON_IN_USE) test/run $(ONLY)

test-long:
	@$(MAKE) -s test ONLY='sanitizers kills'

bench:
	@scripts/setup bench
	@$(BUILD) all build/kernel_bench
	@SETTINGS="$$(awk '/MemTotal/ {print "shared_buffers = " int($$2 / 6) "kB"}' /proc/meminfo)" \
		scripts/cluster run $(PYTHON_IN_USE) -m bench $(ONLY)

lint:
	@scripts/setup lint
	@PYTHON=$(PYTHON_IN_USE) scripts/lint

.PHONY: demo test test-long bench lint
