/* series_sparkline and sdtw_svg. Both draw the first channel that takes part. */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/xml.h"

#include "cpu/norm/normalize.h"
#include "pg/base/backend_host.h"
#include "pg/series/alignment.h"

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

/* Some of the aligned points are tied, each to the first sample that it is aligned with. */
static void
draw_ties(StringInfo svg, const Lane *query, const Lane *series, const Alignment *alignment)
{
	int64 points = alignment->query->length / alignment->factor;
	int64 count = Min(points, MAX_TIES);
	const Place *cell = alignment->path.places;

	appendStringInfoString(svg, "<path stroke=\"#ccc\" stroke-width=\"0.7\" d=\"");
	for (int64 tie = 0; tie < count; tie++)
	{
		int64 i;
		int64 j;

		while (cell->point < tie * (points - 1) / Max(count - 1, 1))
			cell++;
		i = nearest_in_query(alignment, *cell);
		j = place_in_series(alignment, *cell);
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

/* It loses the match's level, if the match would otherwise lose its shape. */
static const float *
channel_to_draw(const Series *series, float *values, size_t channel, const Alignment *alignment)
{
	size_t first = channel * series->length;

	if (!series_has_reals(series) && series->rounding.is_coarse)
	{
		ExactSeries all = {1, series->length, exact_series(series).values + first};
		ExactSeries match = {1, alignment->end - alignment->start, all.values + alignment->start};
		double level;

		if (find_levels(&match, &level) && rounding_from(&match, NULL).is_lossy)
			round_stretch_from(&all, 0, series->length, &level, values + first);
	}
	return values + first;
}

static char *
draw_match(const Request *request, const Arguments *arguments)
{
	Series query;
	Series series;
	const float *points = series_values_under(
		NORMALIZATION_ZSCORE, argument_value(arguments, ARGUMENT_QUERY), "the query", &query);
	float *values =
		series_read_under(request->options.normalization,
	                      argument_value(arguments, ARGUMENT_SERIES), "the series", &series);
	float *copy = memcpy(palloc(series.size * sizeof(float)), values, series.size * sizeof(float));
	Alignment alignment = align_arguments(request, arguments, &series, copy);
	int64 start = alignment.start;
	int64 end = alignment.end;
	uint32 scaled_length = alignment.query->length;
	int64 context = Max(end - start, (int64) scaled_length) / 2 + 1;
	size_t drawn = first_kept_channel(request);
	StringInfoData svg;
	Lane below;
	Lane above;
	double half;
	double middle;

	below = make_lane(channel_to_draw(&series, values, drawn, &alignment), Max(start - context, 0),
	                  Min(end + context, (int64) series.length), MARGIN, PICTURE_WIDTH - MARGIN,
	                  SERIES_TOP);
	half = Min(below.step * Max(scaled_length - 1, 1), PICTURE_WIDTH - 2 * MARGIN) / 2;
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
	draw_ties(&svg, &above, &below, &alignment);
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
	const Request *request = request_for_alignment(&arguments);

	if (request == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(draw_match(request, &arguments)));
}
