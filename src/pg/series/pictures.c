/* series_sparkline and sdtw_svg. Both draw the first channel that takes part. */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/xml.h"

#include "cpu/norm/normalize.h"
#include "pg/base/backend_host.h"
#include "pg/search/request.h"
#include "pg/whole/prepared.h"

#define PICTURE_WIDTH 800
#define PICTURE_HEIGHT 320
#define MARGIN 20
#define LANE_HEIGHT 100
#define QUERY_TOP 40
#define SERIES_TOP 190
#define MAX_TIES 60

/* Samples [from, to), and where they are drawn. */
typedef struct Lane
{
	const float *values;
	int64 from;
	int64 to;
	double left;
	double step;
	double top;
	double low;
	double high;
} Lane;

/* Returns false if they are all gaps. */
static bool
find_range(const float *values, int64 from, int64 to, double *low, double *high)
{
	*low = INFINITY;
	*high = -INFINITY;
	for (; from < to; from++)
		if (is_sample(values[from]))
		{
			*low = Min(*low, values[from]);
			*high = Max(*high, values[from]);
		}
	return *low <= *high;
}

static double
fraction_of(double value, double low, double high)
{
	return high > low ? (value - low) / (high - low) : 0.5;
}

/* Each character shows its sample that is furthest from the mean, so that no spike is lost. */
PG_FUNCTION_INFO_V1(series_sparkline);
Datum
series_sparkline(PG_FUNCTION_ARGS)
{
	static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
	Series series;
	const float *values =
		series_values_under(NORMALIZATION_ZSCORE, PG_GETARG_DATUM(0), "the series", &series);
	int64 width = Min(PG_GETARG_INT32(1), (int64) series.length);
	double mean = measure_series(best_kernels(), &current_host, values, series.length).mean;
	StringInfoData line;
	Lane all;

	if (PG_GETARG_INT32(1) < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("width must be one or more"));
	initStringInfo(&line);
	find_range(values, 0, series.length, &all.low, &all.high);
	for (int64 at = 0; at < width; at++)
	{
		double low;
		double high;
		bool has_sample = find_range(values, at * series.length / width,
		                             (at + 1) * series.length / width, &low, &high);
		double height = fraction_of(high - mean > mean - low ? high : low, all.low, all.high);

		CHECK_FOR_INTERRUPTS();
		appendStringInfoString(&line,
		                       has_sample ? bars[(int) rint(height * (lengthof(bars) - 1))] : " ");
	}
	PG_RETURN_TEXT_P(cstring_to_text(pg_any_to_server(line.data, line.len, PG_UTF8)));
}

static Lane
make_lane(const float *values, int64 from, int64 to, double left, double right, double top)
{
	Lane lane = {values, from, to, left, (right - left) / (double) Max(to - from - 1, 1), top};

	find_range(values, from, to, &lane.low, &lane.high);
	return lane;
}

static double
x_of(const Lane *lane, int64 at)
{
	return lane->left + (double) (at - lane->from) * lane->step;
}

static double
y_of(const Lane *lane, double value)
{
	return lane->top + LANE_HEIGHT * (1 - fraction_of(value, lane->low, lane->high));
}

/* Where many samples share a pixel, it draws their range. */
static void
draw_curve(StringInfo svg, const Lane *lane, int64 from, int64 to, const char *colour)
{
	int64 stride = (int64) Max(1, 1 / lane->step);
	bool is_joined = false;

	appendStringInfo(svg, "<path stroke=\"%s\" d=\"", colour);
	for (int64 at = from; at < to; at += stride)
	{
		double low;
		double high;
		bool has_sample = find_range(lane->values, at, Min(at + stride, to), &low, &high);

		if (has_sample)
			appendStringInfo(svg, "%c%.1f %.1fV%.1f", is_joined ? 'L' : 'M', x_of(lane, at),
			                 y_of(lane, low), y_of(lane, high));
		is_joined = has_sample;
	}
	appendStringInfoString(svg, "\"/>\n");
}

static void
draw_ties(StringInfo svg, const Lane *query, const Lane *series, int64 start,
          const uint32 *partners)
{
	int64 count = Min(query->to, MAX_TIES);

	appendStringInfoString(svg, "<path stroke=\"#ccc\" stroke-width=\"0.7\" d=\"");
	for (int64 tie = 0; tie < count; tie++)
	{
		int64 i = tie * (query->to - 1) / Max(count - 1, 1);
		int64 j = start + partners[i];

		appendStringInfo(svg, "M%.1f %.1fL%.1f %.1f", x_of(query, i), y_of(query, query->values[i]),
		                 x_of(series, j), y_of(series, series->values[j]));
	}
	appendStringInfoString(svg, "\"/>\n");
}

/* XML has no way to write a control character. */
static void
draw_label(StringInfo svg, double x, double y, const char *anchor, char *label)
{
	for (char *letter = label; *letter != '\0'; letter++)
		if ((unsigned char) *letter < ' ')
			*letter = ' ';
	appendStringInfo(svg, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">%s</text>\n", x, y,
	                 anchor, escape_xml(label));
}

static bool
is_length_of_match(const Options *options, int64 points, int64 samples)
{
	if (has_windows(options))
		return samples == points;
	return options->warping == WARPING_FREE || (2 * samples >= points && samples < 2 * points);
}

static void
check_match(const Request *request, const Series *series, const float *values, int64 start,
            int64 end)
{
	bool is_match = start >= 0 && start < end && end <= series->length &&
	                series->channels == request->options.channels;

	for (int64 at = 0; is_match && at < (end - start) * series->channels; at++)
	{
		size_t channel = at / (end - start);
		float value = values[channel * series->length + start + at % (end - start)];
		float gain = request_gains(request) != NULL ? request_gains(request)[channel] : 1;

		if (gain == 0)
			continue;
		is_match = is_sample(value);
		if (is_match && request->options.normalization == NORMALIZATION_NONE &&
		    fabsf(value) * Max(gain, 1) > MAX_MAGNITUDE)
			report_problem(ERROR, "the series", problem_of_magnitude(NULL));
	}
	if (!is_match ||
	    !is_length_of_match(&request->options, request_queries(request)->length, end - start))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("start_pos and end_pos are not those of a match in this series"),
			errhint("Pass the query, the series, the positions and the options of one search."));
}

/*
 * Returns the first sample that each point is aligned with. Where blocks are aligned, a point keeps
 * its place in its block, and those after the last block are not warped.
 */
static uint32 *
find_partners(const Request *request, const Series *series, const float *values, uint32 start,
              uint32 end)
{
	Options options = request->options;
	uint32 length = request_queries(request)->length;
	bool is_window = has_windows(&options);
	uint32 factor = query_factor(&options, length);
	uint32 points = length / factor;
	uint32 first = is_window ? start : 0;
	uint32 scaled_length = is_window ? length : series->length;
	float *scaled_values = palloc0((series->size + MAX_LANES) * sizeof(float));
	uint32 *partners = palloc(length * sizeof(uint32));
	const float *query = request->points;
	WarpingPath path = {0};
	Pair pair;

	for (size_t channel = 0; channel < series->channels; channel++)
		memcpy(scaled_values + channel * scaled_length, values + channel * series->length + first,
		       scaled_length * sizeof(float));
	options.width = query_width(&options, length);
	normalize_query(best_kernels(), &current_host, &options, scaled_values, scaled_length);
	if (request_gains(request) != NULL)
	{
		float *weighed = palloc(request_query_points(request) * sizeof(float));

		options.normalization = NORMALIZATION_NONE;
		weigh_channels(&options, request_gains(request), query, length, weighed);
		options.channels = weigh_channels(&options, request_gains(request), scaled_values,
		                                  scaled_length, scaled_values);
		query = weighed;
	}
	options.radius = is_window ? query_radius(&options, length) / factor : UNBOUNDED;
	pair = pair_in_backend(
		options, (Side){query, points, length},
		(Side){scaled_values + start - first, (end - start) / factor, scaled_length});
	pair_trace(&pair, &path);
	for (uint32 at = path.length; at-- > 0;)
		for (uint32 offset = 0; offset < factor; offset++)
			partners[path.places[at].point * factor + offset] =
				path.places[at].sample * factor + offset;
	for (uint32 at = points * factor; at < length; at++)
		partners[at] = at;
	return partners;
}

/*
 * Reads the series, without the match's levels if its shape would be lost. Under 'none' they are
 * the query's, as in a search, and the request is replaced by one that has lost them too.
 */
static const float *
read_around_match(const Request **request, Datum array, int64 start, int64 end, Series *series)
{
	const Options *options = &(*request)->options;
	double levels[MAX_CHANNELS];
	bool is_lost = (*request)->needs_levels;
	float *values = series_read_under(options->normalization, array, "the series", series);
	ExactSeries exact;

	check_match(*request, series, values, start, end);
	if (series_has_reals(series) || !(is_lost || series->rounding.is_coarse) ||
	    options->normalization == NORMALIZATION_ZSCORE)
		return values;
	exact = exact_series(series);
	for (size_t channel = 0; channel < series->channels; channel++)
	{
		ExactSeries match = {1, end - start, exact.values + channel * series->length + start};

		is_lost |= find_levels(&match, &levels[channel]) && rounding_from(&match, NULL).is_lossy;
	}
	if (is_lost && options->normalization == NORMALIZATION_NONE)
		*request = request_without_levels(*request, levels);
	if (is_lost)
		round_stretch_from(&exact, 0, series->length, levels, values);
	return values;
}

static char *
draw_match(const Request *request, const Arguments *arguments)
{
	int64 start = (int64) DatumGetInt32(argument_value(arguments, ARGUMENT_START_POS)) - 1;
	int64 end = DatumGetInt32(argument_value(arguments, ARGUMENT_END_POS));
	Series query;
	Series series;
	const float *points = series_values_under(
		NORMALIZATION_ZSCORE, argument_value(arguments, ARGUMENT_QUERY), "the query", &query);
	const float *values = read_around_match(&request, argument_value(arguments, ARGUMENT_SERIES),
	                                        start, end, &series);
	int64 context = Max(end - start, (int64) query.length) / 2 + 1;
	size_t drawn = first_kept_channel(request);
	StringInfoData svg;
	Lane below;
	Lane above;
	double half;
	double middle;

	below = make_lane(values + drawn * series.length, Max(start - context, 0),
	                  Min(end + context, (int64) series.length), MARGIN, PICTURE_WIDTH - MARGIN,
	                  SERIES_TOP);
	half = Min(below.step * Max(query.length - 1, 1), PICTURE_WIDTH - 2 * MARGIN) / 2;
	middle = (x_of(&below, start) + x_of(&below, end - 1)) / 2;
	middle = Min(Max(middle, MARGIN + half), PICTURE_WIDTH - MARGIN - half);
	above = make_lane(points + drawn * query.length, 0, query.length, middle - half, middle + half,
	                  QUERY_TOP);

	initStringInfo(&svg);
	appendStringInfo(
		&svg,
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" font-family=\"sans-serif\" font-size=\"13\">\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n"
		"<g fill=\"none\" stroke-width=\"1.8\" stroke-linecap=\"round\" stroke-linejoin=\"round\">\n",
		PICTURE_WIDTH, PICTURE_HEIGHT);
	draw_ties(&svg, &above, &below, start, find_partners(request, &series, values, start, end));
	draw_curve(&svg, &below, below.from, below.to, "#999");
	draw_curve(&svg, &below, start, end, "#d95f02");
	draw_curve(&svg, &above, 0, query.length, "#1f6fb2");
	appendStringInfoString(&svg, "</g>\n");
	if (has_argument(arguments, ARGUMENT_TITLE))
		draw_label(&svg, MARGIN, MARGIN + 2, "start", text_argument(arguments, ARGUMENT_TITLE));
	draw_label(&svg, middle, PICTURE_HEIGHT - 8, "middle",
	           psprintf("samples %d to %d", (int) start + 1, (int) end));
	appendStringInfoString(&svg, "</svg>\n");
	return svg.data;
}

PG_FUNCTION_INFO_V1(sdtw_svg);
Datum
sdtw_svg(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);
	const Request *request =
		request_for_query(subsequence_options(&arguments, DEFAULT_SINGLE_K), &arguments);

	if (request == NULL || !has_argument(&arguments, ARGUMENT_SERIES) ||
	    !has_argument(&arguments, ARGUMENT_START_POS) ||
	    !has_argument(&arguments, ARGUMENT_END_POS))
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(draw_match(request, &arguments)));
}
