EXTENSION = gpusdtw
EXTVERSION = 0.3.0
MODULE_big = gpusdtw
DATA = $(wildcard sql/updates/gpusdtw--*.sql)
INSTALL_SQL = build/sql/gpusdtw--$(EXTVERSION).sql
UPDATE_SQL = build/sql/gpusdtw--0.2.0--$(EXTVERSION).sql
DATA_built = $(INSTALL_SQL) $(UPDATE_SQL)
REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = --load-extension=gpusdtw --outputdir=build/regress
EXTRA_CLEAN = build

PG_CONFIG ?= pg_config

# The files under some folders whose names match a pattern, at any depth.
files = $(sort $(shell find $(1) -type f -name '$(2)'))
objects = $(patsubst %.c,build/%.o,$(1))
ENGINE_SOURCES := $(call files,src/engine src/cpu,*.c)
SERVICE_SOURCES := $(call files,src/service,*.c)
PG_SOURCES := $(call files,src/pg,*.c)
SOURCE_HEADERS := $(call files,src,*.h)
ENGINE_OBJS = $(call objects,$(ENGINE_SOURCES))
SERVICE_OBJS = $(call objects,$(SERVICE_SOURCES))
OBJS := $(ENGINE_OBJS) $(call objects,$(PG_SOURCES) src/service/protocol.c)
SHLIB_LINK = -ldl -lm -Wl,--version-script=build/exports.map

# These install what they need first, so they must work before there is a PostgreSQL.
ifneq ($(filter demo demo-shards paper test test-long bench pictures lint deb conda test-conda test-image dist,$(MAKECMDGOALS)),)
include scripts/commands.mk
else

# No query plan would inline these functions, so JIT bitcode is of no use.
override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# A later version may compile, and still change what the index or the planner's nodes rely on.
ifeq ($(filter 15 16 17 18 19,$(MAJORVERSION))$(filter clean uninstall,$(MAKECMDGOALS)),)
$(error gpusdtw needs PostgreSQL 15 to 19, but $(PG_CONFIG) gives $(or $(MAJORVERSION),none). Name another with PG_CONFIG=)
endif

# Equal bits on every device need each operation rounded as it is written. CI sets WERROR=-Werror.
WARNINGS = -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers $(WERROR)
EXACT_FLAGS = -O3 -ffp-contract=off -fno-trapping-math -fno-math-errno -Isrc
PLAIN_CFLAGS = -std=gnu11 -D_GNU_SOURCE -g -fPIC -fvisibility=hidden $(WARNINGS) $(EXACT_FLAGS) $(COPT)

# Rewritten when it differs, so that no object is left from another PostgreSQL or other flags.
build/configuration: CONFIGURATION = $(CC) $(COPT)
build/pg_configuration: CONFIGURATION = $(CC) $(COPT) $(includedir_server)
build/configuration build/pg_configuration: FORCE
	@mkdir -p $(@D)
	@echo '$(CONFIGURATION)' | cmp -s - $@ || echo '$(CONFIGURATION)' >$@

build/src/pg/%.o: src/pg/%.c build/pg_configuration
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) $(WERROR) $(EXACT_FLAGS) -MMD -MP -c -o $@ $<

build/%.o: %.c build/configuration
	@mkdir -p $(@D)
	$(CC) $(PLAIN_CFLAGS) -MMD -MP -c -o $@ $<

# Tracking variables through every variant of the kernels would double the time to compile them.
$(call objects,$(addprefix src/cpu/isa/,avx2.c avx512.c neon.c portable.c)): PLAIN_CFLAGS += -g1

# A backend finds the service by this id, so it never talks to one of another build.
ALL_SOURCES := $(filter-out %.md,$(call files,src gpu,*))
BUILD_ID_FLAG = -DBUILD_ID='"$(firstword $(shell cat $(ALL_SOURCES) | cksum))"'
build/src/service/protocol.o: $(ALL_SOURCES)
build/src/service/protocol.o: PLAIN_CFLAGS += $(BUILD_ID_FLAG)

# The server puts the symbols of all extensions in one namespace, so export only the entry points.
$(shlib): build/exports.map
build/exports.map: $(PG_SOURCES)
	@mkdir -p $(@D)
	@{ echo '{ global: Pg_magic_func; pg_finfo_*;' && \
		sed -nE 's/^(PG_FUNCTION_INFO_V1|COMPARING)\((\w+).*/\2;/p; s/^PGDLLEXPORT \w+ (\w+)\(.*/\1;/p' $^ && \
		echo 'local: *; };'; } >$@

build/gpusdtw_service: $(ENGINE_OBJS) $(SERVICE_OBJS)
	$(CC) $(PLAIN_CFLAGS) -o $@ $^ -pthread -ldl -lm

-include $(call files,$(wildcard build/src build/test build/bench) /dev/null,*.d)
include gpu/libraries.mk sql/scripts.mk

all: build/gpusdtw_service

install: install-programs
install-programs: all installdirs
	$(INSTALL_SHLIB) build/gpusdtw_service $(BUILT_GPU_LIBRARIES) '$(DESTDIR)$(pkglibdir)/'

uninstall: uninstall-programs
uninstall-programs:
	cd '$(DESTDIR)$(pkglibdir)' && rm -f gpusdtw_service gpusdtw_cuda.so gpusdtw_hip.so

.PHONY: FORCE install-programs uninstall-programs
include test/tests.mk
endif
