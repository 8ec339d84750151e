/* The time column of a table of samples: a timestamp, a date or a number. */
#ifndef GPUSDTW_TIMES_H
#define GPUSDTW_TIMES_H

#include "storage/buffile.h"

#include "pg/base/keys.h"

typedef struct Time
{
	int64 order;    /* sorts as the time does; numerics that are equal here may still differ */
	int64 original; /* the Datum, or where a numeric is in the clock's file */
} Time;

typedef struct Clock
{
	KeyType type;
	Oid base_type;
	BufFile *numerics;
	int64 numerics_size;

	/* The longest step that is no gap. */
	bool has_max_gap;
	bool is_calendar_gap; /* it has days or months, which differ in length */
	Datum max_gap;        /* a numeric or an interval */
	double rough_max_gap;
	uint64 whole_max_gap;
} Clock;

extern bool is_time_type(Oid type);

/* max_gap is text. */
extern Clock clock_create(Oid type, NullableDatum max_gap);
extern void clock_close(const Clock *clock);

/* All times are read before any of the calls below. */
extern Time clock_read(Clock *clock, Datum time);

/* For two times of equal order. */
extern int clock_break_tie(const Clock *clock, Time a, Time b);

extern bool clock_has_gap(const Clock *clock, Time earlier, Time later);
extern char *clock_print(const Clock *clock, int64 original);

/* In microseconds for timestamps, and in days for dates. It is not finite unless both times are. */
extern double clock_step(const Clock *clock, Time earlier, Time later);

/* Prints such a step as max_gap would take it. */
extern char *clock_print_step(const Clock *clock, double step);

/* A month counts as 30 days. */
extern double interval_microseconds(Datum interval);

/* Reads exactly that many bytes, from that far into the file. */
extern void read_at(BufFile *file, int64 offset, void *buffer, size_t size);

#endif
