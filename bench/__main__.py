"""usage: python -m bench [NAME or PATTERN ...], in a throwaway cluster"""

import fnmatch
import subprocess
import sys
import time

from bench import (
    contests,
    harness,
    heartbeats,
    index,
    joins,
    layouts,
    loading,
    memory,
    peers,
    plain_sql,
    profiles,
    safety,
    search,
    sensors,
    service,
    shards,
    slices,
    watch,
    whole,
)
from bench.tables import PROJECT, one_row


def kernels() -> None:
    """The kernels alone."""
    program = PROJECT / "build" / "kernel_bench"
    subprocess.run([program], check=True)
    for library in PROJECT.glob("build/gpusdtw_*.so"):
        subprocess.run([program, library], check=True)


ANYWHERE = [
    kernels,
    search.core_256,
    search.core_64,
    search.core_1024,
    search.core_others,
    search.core_walk,
    search.core_sensor,
    search.core_awkward,
    contests.core_scales,
    search.cores_default,
    search.cores_all,
    search.cores_short_rows,
    search.unpruned,
    peers.dtaidistance,
    peers.ucr_suite,
    plain_sql.plain,
    plain_sql.missing_k,
    layouts.readings,
    layouts.readings_mixed,
    layouts.readings_columns,
    layouts.readings_keys,
    index.index_core,
    index.index_writes,
    index.index_large,
    layouts.chunks_core,
    layouts.chunks_long,
    sensors.incidents,
    sensors.sketches,
    watch.watch,
    heartbeats.heartbeats,
    contests.speeds,
    contests.labels,
    whole.nearest,
    whole.distances,
    whole.kmeans,
    joins.join_one_core,
    profiles.profile_one_core,
    profiles.profile_sizes,
    profiles.profile_channels,
    profiles.profile_each_series,
    shards.shard_bytes,
    shards.shard_speed,
    slices.slices,
    loading.load,
    loading.load_text,
    loading.load_memory,
    memory.agg_memory,
    memory.service_memory,
    safety.cancel,
    safety.leaks,
]
ON_A_GPU = [
    search.gpu_256,
    search.gpu_64,
    search.gpu_shape,
    search.gpu_others,
    search.gpu_walk,
    search.gpu_sensor,
    search.gpu_awkward,
    search.gpu_many,
    search.gpu_first,
    contests.gpu_scales,
    layouts.chunks_gpu,
    service.paper,
    service.users,
    service.auto,
    plain_sql.plain_on_gpu,
    whole.whole_on_gpu,
    joins.join_ted,
    joins.join_counts,
    joins.join_matrix,
    profiles.profile_on_gpu,
    profiles.profile_channels_on_gpu,
    shards.shard_on_gpu,
]


def main(patterns: list[str]) -> None:
    benchmarks = {benchmark.__name__: benchmark for benchmark in ANYWHERE + ON_A_GPU}
    chosen = {pattern: fnmatch.filter(benchmarks, pattern) for pattern in patterns or ["*"]}
    if unknown := [pattern for pattern, names in chosen.items() if not names]:
        sys.exit(f"unknown: {', '.join(unknown)}. The benchmarks are: {', '.join(benchmarks)}")
    with harness.connect() as db:
        db.execute("CREATE EXTENSION IF NOT EXISTS gpusdtw")
        version, simd = one_row(
            db,
            "SELECT current_setting('server_version'), name FROM gpusdtw_devices WHERE device = 'cpu'",
        )
    print(
        f"PostgreSQL {version}; {harness.CORES} cores with {simd}; {harness.gpu_name() or 'no GPU'}"
    )

    for name in dict.fromkeys(name for names in chosen.values() for name in names):
        benchmark = benchmarks[name]
        print(f"\n{name}: {benchmark.__doc__}", flush=True)
        began = time.monotonic()
        try:
            if benchmark in ON_A_GPU and harness.gpu_name() is None:
                raise harness.Skipped("there is no GPU")
            benchmark()
            print(f"  (ran for {time.monotonic() - began:.0f} s)")
        except harness.Skipped as reason:
            print(f"  skipped, since {reason}")


main(sys.argv[1:])
