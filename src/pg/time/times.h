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

/* Where an element of a series is for the user. */
typedef struct Location
{
	int64 position; /* 1-based; exact only as far as an integer goes */
	char *time;
} Location;

typedef struct Clock
{
	KeyType type;
	Oid base_type;
	MemoryContext context;
	BufFile *numerics; /* NULL until one is kept; then its maker must close it */
	int64 numerics_size;
	int end_file; /* where the next one goes, as BufFileTell gives it */
	off_t end_offset;

	/* The longest step that is no gap. For 'infinity', it is a numeric whatever the times are. */
	bool has_max_gap;
	bool is_calendar_gap; /* it has days or months, which differ in length */
	Datum max_gap;        /* a numeric or an interval */
	double rough_max_gap;
	uint64 whole_max_gap;
} Clock;

extern bool is_time_type(Oid type);

/* max_gap may be NULL. */
extern Clock clock_create(Oid type, const char *max_gap);

/* Integers, dates and timestamps are whole numbers of some unit. */
extern bool has_whole_times(const Clock *clock);
extern int64 whole_time(const Clock *clock, Datum time);

/* Whether such a number is a finite time of the type. */
extern bool clock_holds(const Clock *clock, int64 time);

/* For dates, a bare number is of days, as it is when two dates are subtracted. */
extern bool is_count_of_days(const Clock *clock, const char *text);

extern Time clock_read(Clock *clock, Datum time);

/* Writes a numeric to the clock's file, and returns its `original`. */
extern int64 clock_keep(Clock *clock, Datum given);
extern Datum clock_recall(const Clock *clock, int64 original);

/* For two times of equal order. */
extern int clock_break_tie(const Clock *clock, Time a, Time b);

extern bool clock_has_gap(const Clock *clock, Time earlier, Time later);
extern char *clock_print(const Clock *clock, int64 original);

/* In microseconds for timestamps, and in days for dates. It is not finite unless both times are. */
extern double clock_step(const Clock *clock, Time earlier, Time later);

/* Prints such a step as max_gap would take it. */
extern char *clock_print_step(const Clock *clock, double step);

/* An integer that sorts as the float does, and back. */
extern int64 order_of_float(double time);
extern double float_of_order(int64 order);

/* Calls a type's input function. */
extern Datum parse_with(PGFunction input, const char *text);

/* The numeric with the float's shortest digits. The cast would keep only 15. */
extern Datum decimal_of_float(double number);
extern double float_of_decimal(Datum number); /* infinite or 0 if it is out of range */
extern bool is_finite_decimal(Datum number);

/* A month counts as 30 days. */
extern double interval_microseconds(Datum interval);

/* As BufFileSeek from the start, with an error if it fails. */
extern void seek_to(BufFile *file, int part, int64 offset);

/* Reads exactly that many bytes, from that far into the file. */
extern void read_at(BufFile *file, int64 offset, void *buffer, size_t size);

#endif
