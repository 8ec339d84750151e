/*
 * Packs a sequence of integers, each as the change in the step that leads to it. Evenly spaced
 * times thus take one byte each, which is 0. The arithmetic wraps, so any sequence can be packed.
 */
#ifndef GPUSDTW_PACKED_TIMES_H
#define GPUSDTW_PACKED_TIMES_H

#define MAX_PACKED_TIME_BYTES 10

/* Where the writer or the reader of a sequence has got to. It starts as zeros. */
typedef struct Stepper
{
	uint64 time;
	uint64 step;
	bool has_begun;
} Stepper;

/* The first time is no step from 0, or the second would be as long to write. */
static inline void
step_to(Stepper *stepper, uint64 time)
{
	*stepper = (Stepper){time, stepper->has_begun ? time - stepper->time : 0, true};
}

/* Both return the place after the time. */
static inline uint8 *
pack_time(Stepper *stepper, int64 time, uint8 *at)
{
	uint64 change = time - stepper->time - stepper->step;
	uint64 code = (change << 1) ^ -(change >> 63);

	for (; code >= 0x80; code >>= 7)
		*at++ = (uint8) (code | 0x80);
	*at++ = (uint8) code;
	step_to(stepper, time);
	return at;
}

static inline const uint8 *
unpack_time(Stepper *stepper, const uint8 *at)
{
	uint64 code = *at & 0x7F;

	for (int shift = 7; *at++ >= 0x80; shift += 7)
		code |= (uint64) (*at & 0x7F) << shift;
	step_to(stepper, stepper->time + stepper->step + ((code >> 1) ^ -(code & 1)));
	return at;
}

#endif
