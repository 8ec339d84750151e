/* An even share of the parts of a stream: in each period, `places` of them from the first place. */
#ifndef GPUSDTW_COURSE_H
#define GPUSDTW_COURSE_H

#include "engine/base/any_device.h"

typedef struct Course
{
	uint32_t period;
	uint32_t first_place;
	uint32_t places;
} Course;

/* How many of so many parts it takes. */
ON_ANY_DEVICE uint32_t
course_length(Course course, uint32_t parts)
{
	uint32_t rest = max_u32(parts % course.period, course.first_place);

	return parts / course.period * course.places +
	       min_u32(rest - course.first_place, course.places);
}

ON_ANY_DEVICE uint32_t
course_part(Course course, uint32_t along)
{
	return along / course.places * course.period + course.first_place + along % course.places;
}

#endif
