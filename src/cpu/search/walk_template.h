/*
 * The walk of engine/search/walk.h, with a walker in each lane. A turn computes a patch for every
 * lane, by the recurrence of subsequence_template.h. The lanes are at different
 * strips and columns, so each turn transposes its points, samples and left columns into vectors.
 */

#define PATCH_STEPS (PATCH_COLUMNS / STEP_COLUMNS)

/* Where each lane's patch finds its inputs. A left column is a strip of costs for each path. */
typedef struct PatchInputs
{
	const float *samples[LANES];
	const float *points[LANES];
	const float *left[LANES];
	float *right[LANES];
	Ints is_below_last; /* all bits set, or none */
	Floats top;         /* for the lanes that are not */
} PatchInputs;

/* What a patch leaves for the one below it. */
typedef struct PatchBottom
{
	Cells corner;
	Cells cells[PATCH_COLUMNS];
} PatchBottom;

SPECIALIZED void
set_patch_inputs(const Walk *walk, Variant variant, const float *stream, const Walker *walker,
                 float *scratch, int lane, PatchInputs *inputs)
{
	size_t strip_floats = variant.limited ? 2 * STRIP_POINTS : STRIP_POINTS;
	float *own = scratch + (1 + (size_t) walker->strip * LANES + lane) * strip_floats;

	inputs->samples[lane] = stream + walker->column;
	inputs->points[lane] = walk->points + (size_t) walker->strip * STRIP_POINTS;
	inputs->left[lane] = walker_has_left(walker) ? own : scratch;
	inputs->right[lane] = own;
	inputs->is_below_last[lane] = -(int32_t) walker->is_below_last;
	inputs->top[lane] = walker_has_starts(walker) ? 0 : INFINITY;
}

SPECIALIZED Cells
cells_above(const PatchInputs *inputs, Cells last)
{
	Ints top = (Ints) inputs->top & ~inputs->is_below_last;

	return (Cells){{(Floats) (((Ints) last.best.cost & inputs->is_below_last) | top)},
	               {(Floats) (((Ints) last.paired.cost & inputs->is_below_last) | top)}};
}

/* Gives the least costs on the right and bottom edges. */
SPECIALIZED void
compute_patches(Variant variant, Floats penalty, const PatchInputs *inputs, PatchBottom *bottom,
                Floats *least_right, Floats *least_bottom)
{
	Floats points[STRIP_POINTS];
	Floats column[2 * STRIP_POINTS];
	const size_t column_size = variant.limited ? 2 * STRIP_POINTS : STRIP_POINTS;
	const size_t paired = column_size - STRIP_POINTS;
	Cells step_corner = cells_above(inputs, bottom->corner);

	for (size_t at = 0; at < STRIP_POINTS; at += STEP_COLUMNS)
		transpose(inputs->points, at, points + at);
	for (size_t at = 0; at < column_size; at += STEP_COLUMNS)
		transpose(inputs->left, at, column + at);
	bottom->corner = cells_of(column[STRIP_POINTS - 1]);
	*least_right = *least_bottom = splat(INFINITY);

	for (size_t first = 0; first < PATCH_COLUMNS; first += STEP_COLUMNS)
	{
		Floats samples[STEP_COLUMNS];
		Cells cells[STEP_COLUMNS];
		Cells corner = step_corner;

		transpose(inputs->samples, first, samples);
		UNROLL
		for (int at = 0; at < STEP_COLUMNS; at++)
			cells[at] = cells_above(inputs, bottom->cells[first + at]);
		step_corner = cells[STEP_COLUMNS - 1];
		NO_UNROLL
		for (size_t row = 0; row < STRIP_POINTS; row++)
		{
			Cells left = {{column[row]}, {column[paired + row]}};

			advance_cells(variant, penalty, points[row], samples, NULL, corner, left, cells);
			corner = left;
			column[row] = cells[STEP_COLUMNS - 1].best.cost;
			if (variant.limited)
				column[paired + row] = cells[STEP_COLUMNS - 1].paired.cost;
		}
		UNROLL
		for (int at = 0; at < STEP_COLUMNS; at++)
		{
			bottom->cells[first + at].best.cost = cells[at].best.cost;
			if (variant.limited)
				bottom->cells[first + at].paired.cost = cells[at].paired.cost;
			*least_bottom = least(*least_bottom, cells[at].best.cost);
		}
	}

	for (size_t row = 0; row < STRIP_POINTS; row++)
		*least_right = least(*least_right, column[row]);
	for (size_t at = 0; at < column_size; at += STEP_COLUMNS)
		transpose_back(column + at, inputs->right, at);
}

SPECIALIZED void
run_walkers(WalkTask *shared_task, Variant variant, Host *host)
{
	const WalkTask task = *shared_task; /* so that no store can be taken to change it */
	const Walk walk = task.walk;
	Trails *trails = &shared_task->trails;
	Walker walkers[LANES];
	uint32_t numbers[LANES]; /* of their stretches; a lane with none repeats a patch in vain */
	uint32_t begun = min_u32(LANES, walk.count);
	PatchInputs inputs;
	PatchBottom bottom = {0};

	/* The scratch space opens with a dead column. */
	for (size_t at = 0; at < 2 * (size_t) STRIP_POINTS; at++)
		task.scratch[at] = INFINITY;
	for (uint32_t lane = 0; lane < LANES; lane++)
	{
		numbers[lane] = lane;
		walkers[lane] = walker_begin(&walk, min_u32(lane, walk.count - 1));
		set_patch_inputs(&walk, variant, task.stream, &walkers[lane], task.scratch, (int) lane,
		                 &inputs);
	}

	for (uint32_t ended = 0, turn = 1; ended < walk.count; turn++)
	{
		Floats right;
		Floats below;

		compute_patches(variant, splat(task.options.penalty), &inputs, &bottom, &right, &below);
		for (int lane = 0; lane < LANES; lane++)
		{
			Walker *walker = &walkers[lane];
			PatchEdges edges = {right[lane], below[lane], bottom.corner.best.cost[lane]};

			if (numbers[lane] >= walk.count)
				continue;
			if (!walker_advance(walker, &walk, edges))
			{
				if (trail_has_news(walker->trail))
					trails->list[trails->count++] = walker->trail;
				trails->patches += walker->patches;
				ended++;
				numbers[lane] = begun++;
				if (numbers[lane] >= walk.count)
					continue;
				*walker = walker_begin(&walk, numbers[lane]);
			}
			set_patch_inputs(&walk, variant, task.stream, walker, task.scratch, lane, &inputs);
			__builtin_prefetch(inputs.samples[lane] + 2 * (size_t) PATCH_COLUMNS);
			__builtin_prefetch(inputs.samples[lane] + 5 * (size_t) PATCH_COLUMNS / 2);
		}
		if (turn % (POLL_CELLS / LANES / STRIP_POINTS / PATCH_COLUMNS) == 0 &&
		    !host->keep_going(host))
			return;
	}
}

TARGET static void
walk_stretches(WalkTask *task, Host *host)
{
#define WALK(variant) run_walkers(task, variant, host)
	WITH_FIRST_CHANNEL_VARIANT(&task->options, WALK);
}
