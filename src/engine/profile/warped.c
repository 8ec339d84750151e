#include "engine/profile/warped.h"

#include "engine/base/parts.h"

Envelope
envelope_of(const WindowTable *table, BandShape shape, Host *host)
{
	size_t size = (size_t) table->size * table->channels;
	Envelope envelope = {allocate_zeros(host, size, sizeof(float)),
	                     allocate_zeros(host, size, sizeof(float)), table->size - TABLE_MARGIN};
	uint32_t *queue = host_allocate(host, table->size, sizeof(uint32_t));

	for (size_t first = 0; first < size; first += table->size)
		envelope_fill((Envelope){envelope.lows + first, envelope.highs + first, envelope.count},
		              table->values + first, envelope.count,
		              band_between(shape.length, shape.length, shape.radius), queue);
	host_release(host, queue);
	return envelope;
}

LensTable
lenses_create(Host *host, size_t count)
{
	return (LensTable){
		allocate_zeros(host, count, sizeof(float)), allocate_zeros(host, count, sizeof(float)),
		allocate_zeros(host, count, sizeof(float)), allocate_zeros(host, count, sizeof(float))};
}

void
lens_focus(const LensTable *lenses, size_t at, double mean, double deviation)
{
	double scale = fmax(FLT_MIN, fmin(ldexp(1, -ilogb(deviation)), 1 / FLT_MIN));
	double shift = -mean * scale;
	double factor = 1 / (deviation * scale);

	lenses->scales[at] = (float) scale;
	lenses->shifts[at] = (float) shift;
	lenses->factors[at] = (float) factor;
	lenses->offsets[at] = (float) ((shift - (float) shift) * factor);
}
