# Turns the rows of old_defaults.h and the files of sql/extension into the middle of an update.

1i\\
s/^OLD_DEFAULT\("(\w+)", "(\w+)", "([^"]+)",.*/INSERT INTO pg_temp.old_defaults VALUES ('\1', '\2', $$\3$$);/
/^-- Install only:/,/^$/d
s/^CREATE (FUNCTION|AGGREGATE) /CREATE OR REPLACE \1 /

# A bare name is ambiguous if a user has overloaded it.
s/^COMMENT ON FUNCTION @extschema@\.(\w+) IS (.*);$/CALL pg_temp.comment_on_member('\1', \2);/
