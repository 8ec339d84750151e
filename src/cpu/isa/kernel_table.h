/*
 * The one source of the CPU kernels. A file for an instruction set includes it once it has defined
 * the operations that vectors.h lists. A template may use what those before it define.
 */
SPECIALIZED Floats
clamp(Floats value, Floats low, Floats high)
{
	return lesser(greater(value, low), high);
}

SPECIALIZED Floats
positive_part(Floats value)
{
	return greater(value, splat(0));
}

#include "cpu/base/transpose_template.h"
#include "cpu/norm/normalizer_template.h"
#include "cpu/norm/sliding_template.h"
#include "cpu/search/subsequence_template.h"

#include "cpu/search/bundle_template.h"
#include "cpu/search/walk_template.h"
#include "cpu/search/whole_template.h"

#define LANEWISE SPECIALIZED
#include "engine/search/group_template.h"

#include "cpu/search/group_band_template.h"
#include "cpu/search/group_sieve_template.h"
#include "cpu/search/window_template.h"

#include "cpu/join/join_template.h"

#include "cpu/profile/profile_kernels.h"

#include "cpu/profile/diagonal_template.h"
#include "cpu/profile/warped_template.h"

#include "cpu/profile/sieve_template.h"

static const ProfileKernels profile_kernels = {sweep_tile, align_pairs, scan_part, sieve_tiles,
                                               compare_tile};

#define KERNELS(name)                                                                              \
	{                                                                                              \
		name, LANES, supported, score, trace, walk_stretches, measure, scale, copy, tally, slide,  \
			bound_row, align_rows, diagonal, compare_packs, &window_kernels, &profile_kernels      \
	}
