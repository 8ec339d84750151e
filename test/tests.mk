# The programs that tests and benchmarks run.
HARNESS_SOURCES = src/service/library_loader.c test/c/signals.c
ENGINE_TEST_SOURCES = test/c/engine_test.c test/c/cases.c test/c/join_cases.c test/c/pruning_cases.c test/c/reference.c \
	test/c/profile_cases.c test/c/window_cases.c $(HARNESS_SOURCES)

build/engine_test: $(ENGINE_OBJS) $(call objects,$(ENGINE_TEST_SOURCES))
	$(CC) $(PLAIN_CFLAGS) -o $@ $^ -ldl -lm

build/bench/kernels.o: PLAIN_CFLAGS += -Itest/c
build/kernel_bench: $(ENGINE_OBJS) $(call objects,bench/kernels.c $(HARNESS_SOURCES))
	$(CC) $(PLAIN_CFLAGS) -o $@ $^ -ldl -lm

build/join_bench: $(ENGINE_OBJS) $(call objects,bench/joins.c src/service/thread_pool.c src/service/library_loader.c)
	$(CC) $(PLAIN_CFLAGS) -o $@ $^ -pthread -ldl -lm

build/engine_test_arm64: $(ENGINE_SOURCES) $(filter src/engine/% src/cpu/%,$(SOURCE_HEADERS)) $(ENGINE_TEST_SOURCES) \
		$(wildcard test/c/*.h)
	@mkdir -p $(@D)
	aarch64-linux-gnu-gcc $(PLAIN_CFLAGS) -g1 -o $@ $(filter %.c,$^) -ldl -lm

# A switch of coroutines changes registers that the compiler would take a call to leave alone.
build/emulated_%.so: $(GPU_SOURCES) $(wildcard test/emulator/*) build/configuration
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -g1 -shared -fPIC -fvisibility=hidden $(WARNINGS) $(EXACT_FLAGS) $(COPT) \
		-fcf-protection=none -fno-ipa-ra -DEMULATED_LANES=$* -Igpu -Itest/emulator -o $@ $(filter %.cpp,$^) -x c++ gpu/library.hip

build/tsan_service: $(ALL_SOURCES)
	@mkdir -p $(@D)
	$(CC) $(PLAIN_CFLAGS) -g1 -O1 -fsanitize=thread $(BUILD_ID_FLAG) -o $@ \
		$(ENGINE_SOURCES) $(SERVICE_SOURCES) -pthread -ldl -lm

FUZZ_FLAGS = -std=gnu11 -D_GNU_SOURCE -g1 -O1 -ffp-contract=off -Isrc -fsanitize=fuzzer,address,undefined \
	-fno-sanitize-recover=all

# Each instruction set takes clang minutes, so the sources are compiled apart and can share the cores.
build/fuzz/%.o: %.c $(SOURCE_HEADERS)
	@mkdir -p $(@D)
	clang $(FUZZ_FLAGS) -c -o $@ $<

build/fuzz_protocol: $(patsubst %.c,build/fuzz/%.o,test/c/fuzz_protocol.c src/service/decode.c $(ENGINE_SOURCES))
	clang $(FUZZ_FLAGS) -o $@ $^ -lm

# These take longest, so they are built only for the suites that ONLY names, and come first.
PROGRAM_OF_fuzz = build/fuzz_protocol
PROGRAM_OF_sanitizers = build/tsan_service
PROGRAM_OF_neon = $(if $(filter-out aarch64,$(shell uname -m)),build/engine_test_arm64)
test-programs: $(foreach suite,$(or $(ONLY),neon),$(PROGRAM_OF_$(suite))) \
	build/emulated_32.so build/emulated_64.so build/engine_test

.PHONY: test-programs
