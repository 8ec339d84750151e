# Joins the extension's SQL into its install script, and into the update from the last release.
# README.md in this folder describes the parts.

FEATURES = $(sort $(wildcard sql/extension/*.sql))
UPDATE = sql/updates/$(EXTVERSION)
OLD_DEFAULTS = src/pg/base/old_defaults.h

$(INSTALL_SQL): $(FEATURES) sql/extension sql/scripts.mk
	@mkdir -p $(@D)
	@{ printf '%s\n' '\echo Use "CREATE EXTENSION gpusdtw" to load this file. \quit' && \
		sed -s '1i\\' $(FEATURES); } >$@

$(UPDATE_SQL): $(UPDATE)/before.sql $(OLD_DEFAULTS) $(FEATURES) $(UPDATE)/after.sql sql/extension sql/updates/assemble.sed sql/scripts.mk
	@mkdir -p $(@D)
	@{ cat $(UPDATE)/before.sql && \
		grep '^OLD_DEFAULT' $(OLD_DEFAULTS) | sed -sEf sql/updates/assemble.sed - $(FEATURES) && \
		echo && cat $(UPDATE)/after.sql; } >$@

sql-scripts: $(DATA_built)
.PHONY: sql-scripts
