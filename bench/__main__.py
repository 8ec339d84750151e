"""usage: python -m bench [NAME ...], in a throwaway cluster"""

import subprocess
import sys
import time

from bench import (
    cpu_search,
    gpu_search,
    harness,
    heartbeats,
    joins,
    loading,
    memory,
    modes,
    plain_sql,
    profiles,
    pruning,
    safety,
    scaling,
    sensors,
    shards,
    slices,
    watch,
    whole,
)
from bench.tables import DATA, PROJECT, one_row


def kernels() -> None:
    """The kernels alone."""
    program = PROJECT / "build" / "kernel_bench"
    subprocess.run([program], check=True)
    for library in PROJECT.glob("build/gpusdtw_*.so"):
        subprocess.run([program, library], check=True)


ANYWHERE = [
    kernels,
    cpu_search.one_core,
    cpu_search.all_cores,
    cpu_search.lateral,
    plain_sql.plain_long,
    plain_sql.plain_short,
    plain_sql.plain_gain,
    plain_sql.plain_planning,
    pruning.pruned_one_core,
    pruning.awkward_one_core,
    pruning.limited,
    modes.window,
    modes.sliding,
    modes.samples,
    sensors.incidents,
    sensors.step,
    sensors.century,
    sensors.one_week,
    watch.watch,
    heartbeats.heartbeats,
    whole.nearest,
    whole.kmeans,
    whole.long_pair,
    joins.join_one_core,
    joins.join_skewed,
    profiles.profile_one_core,
    profiles.profile_awkward,
    profiles.profile_sizes,
    profiles.machine_discords,
    shards.shard_bytes,
    shards.shard_speed,
    safety.cancel,
    safety.leaks,
    scaling.rows,
    scaling.many_matches,
    memory.agg_memory,
    memory.refusals,
    memory.service_memory,
    memory.smooth,
    memory.window_ties,
    memory.kmeans_memory,
    slices.slices,
    slices.slices_memory,
    loading.load,
    loading.load_memory,
]
ON_A_GPU = [
    gpu_search.paper,
    gpu_search.cached,
    gpu_search.short_rows,
    gpu_search.users,
    plain_sql.plain_on_gpu,
    whole.whole_on_gpu,
    joins.join_ted,
    joins.join_matrix,
    profiles.profile_on_gpu,
    shards.shard_on_gpu,
    scaling.auto,
    pruning.pruned_cached,
    pruning.pruned_paper,
    pruning.pruned_many,
    pruning.awkward_on_gpu,
    pruning.pruned_first,
    gpu_search.first,
]


def main(names: list[str]) -> None:
    benchmarks = {benchmark.__name__: benchmark for benchmark in ANYWHERE + ON_A_GPU}
    if unknown := set(names) - set(benchmarks):
        sys.exit(f"unknown: {', '.join(unknown)}. The benchmarks are: {', '.join(benchmarks)}")
    with harness.connect() as db:
        db.execute("CREATE EXTENSION gpusdtw")
        version, simd = one_row(
            db,
            "SELECT current_setting('server_version'), name FROM gpusdtw_devices WHERE device = 'cpu'",
        )
    print(
        f"PostgreSQL {version}; {harness.CORES} cores with {simd}; {harness.gpu_name() or 'no GPU'}"
    )

    for name in names or benchmarks:
        benchmark = benchmarks[name]
        print(f"\n{name}: {benchmark.__doc__}", flush=True)
        if benchmark in ON_A_GPU and harness.gpu_name() is None:
            print("  skipped, since there is no GPU")
        elif benchmark.__module__ == profiles.__name__ and not DATA.is_dir():
            print("  skipped, since the public data sets are missing")
        elif reason := pruning.why_not_run(benchmark):
            print(f"  skipped, since {reason}")
        else:
            began = time.monotonic()
            benchmark()
            print(f"  (ran for {time.monotonic() - began:.0f} s)")


main(sys.argv[1:])
