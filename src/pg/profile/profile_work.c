#include "postgres.h"

#include "cpu/profile/cpu_profiler.h"
#include "engine/base/clock.h"
#include "engine/profile/profile.h"
#include "pg/base/backend_host.h"
#include "pg/client/dispatcher.h"
#include "pg/profile/stretches.h"

/* The bounds usually leave about one cell in this many to a scan of all pairs. */
#define PRUNING_GAIN 32

typedef struct ProfileWork
{
	Work work;
	Dispatcher dispatcher;
	const ProfileJob *job;
	Statistics *statistics;
	WindowPairs found;
} ProfileWork;

static void
start(Work *work)
{
	const ProfileWork *profile = (ProfileWork *) work;
	const ProfileJob *job = profile->job;

	work_hang_up(work);
	if (work_stage(work, job->shape.sample_count))
	{
		double began = clock_seconds();

		memcpy(work->link->staging, job->samples, job->shape.sample_count * sizeof(float));
		work_send(work,
		          (struct iovec[]){
					  {(void *) &job->shape, sizeof(ProfileShape)},
					  {(void *) job->stretches, job->shape.stretch_count * sizeof(ProfileStretch)}},
		          2);
		profile->statistics->copy_seconds += clock_seconds() - began;
	}
	else
		work_hang_up(work);
}

static bool
take_pairs(Work *work, void *reply, size_t size)
{
	((ProfileWork *) work)->found = (WindowPairs){reply, size / sizeof(WindowPair)};
	return false;
}

/* Of the engine's memory, only the pairs are kept. */
static WindowPairs
run_here(const ProfileJob *job)
{
	BackendHost memory = backend_host(new_context("gpusdtw profile"));
	WindowPairs found =
		profile_run(job, cpu_profiler_create(best_kernels(), &memory.host), &memory.host, NULL);

	found.pairs = memcpy(allocate_array(found.count, sizeof(WindowPair)), found.pairs,
	                     found.count * sizeof(WindowPair));
	MemoryContextDelete(memory.context);
	return found;
}

static bool
advance_in_backend(Work *work)
{
	ProfileWork *profile = (ProfileWork *) work;

	profile->found = run_here(profile->job);
	return false;
}

static bool
agrees_with_cpu(Work *work)
{
	const ProfileWork *profile = (ProfileWork *) work;
	WindowPairs expected = run_here(profile->job);

	return expected.count == profile->found.count &&
	       memcmp(expected.pairs, profile->found.pairs, expected.count * sizeof(WindowPair)) == 0;
}

static const WorkMethods profile_methods = {REQUEST_PROFILE, take_pairs, start, advance_in_backend,
                                            agrees_with_cpu};

/* Every window is aligned at least once, and only discords avoid a scan of all pairs. */
static double
expected_cells(const ProfileJob *job)
{
	const ProfileShape *shape = &job->shape;
	double band = (double) band_cells(shape->length, shape->radius);
	double windows = shape->sample_count - (shape->length - 1.0) * shape->stretch_count;
	bool scans_all = shape->radius > 0 && shape->kind != PROFILE_DISCORDS;

	return windows * band +
	       profile_pair_count(job) * (PAIR_CELLS + (scans_all ? band / PRUNING_GAIN : 0));
}

WindowPairs
run_profile_job(const ProfileJob *job, Statistics *statistics)
{
	ProfileWork *profile = palloc(sizeof(ProfileWork));
	double pairs = profile_pair_count(job);
	double began;

	*profile = (ProfileWork){{&profile->dispatcher, CurrentMemoryContext},
	                         dispatcher_create(&profile_methods, expected_cells(job)),
	                         job,
	                         statistics};
	start(&profile->work);
	began = clock_seconds();
	while (work_advance(&profile->work))
		continue;
	statistics->kernel_seconds += clock_seconds() - began;
	statistics->cells += pairs;
	work_note_device(&profile->work, statistics);
	work_hang_up(&profile->work);
	return profile->found;
}
