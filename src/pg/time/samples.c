#include "postgres.h"

#include "utils/array.h"

#include "pg/time/samples.h"

void
sample_group_reserve(SampleGroup *group, size_t count)
{
	Host *host = &group->memory.host;
	size_t most = MaxArraySize / group->channels;

	if (group->count + count > most)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("%s has more than %d samples",
		               key_describe("series", group->key_type, group->key), (int) MaxArraySize),
		        errhint("Search a view that splits it by time."));
	group->samples =
		host_reserve(host, group->samples, &group->capacity, group->count + count, sizeof(Sample));
	group->capacity = Min(group->capacity, most);
	if (group->channels > 1)
		group->values = host_reserve(host, group->values, &group->value_capacity,
		                             group->capacity * group->channels, sizeof(double));
}
