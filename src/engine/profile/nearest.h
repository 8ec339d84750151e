/* A window's nearest neighbour so far, as one number that any thread of any device can lower. */
#ifndef GPUSDTW_NEAREST_H
#define GPUSDTW_NEAREST_H

#include "engine/base/any_device.h"

/* A cost's bits above a window. Costs are never negative, so it orders by cost and then window. */
typedef unsigned long long Nearest;

#define NO_WINDOW UINT32_MAX
#define INFINITE_COST_BITS UINT32_C(0x7f800000)
#define NO_NEAREST ((Nearest) INFINITE_COST_BITS << 32 | NO_WINDOW)

typedef union CostBits
{
	float cost;
	uint32_t bits;
} CostBits;

ON_ANY_DEVICE float
cost_of_bits(uint32_t bits)
{
	CostBits value;

	value.bits = bits;
	return value.cost;
}

ON_ANY_DEVICE Nearest
nearest_of(float cost, uint32_t window)
{
	CostBits value = {cost};

	return (Nearest) value.bits << 32 | window;
}

ON_ANY_DEVICE uint32_t
nearest_bits(Nearest nearest)
{
	return (uint32_t) (nearest >> 32);
}

ON_ANY_DEVICE float
nearest_cost(Nearest nearest)
{
	return cost_of_bits(nearest_bits(nearest));
}

ON_ANY_DEVICE uint32_t
nearest_window(Nearest nearest)
{
	return (uint32_t) nearest;
}

ON_ANY_DEVICE Nearest
nearest_read(const Nearest *nearest)
{
#ifdef __CUDA_ARCH__
	return *(const volatile Nearest *) nearest;
#else
	return __atomic_load_n(nearest, __ATOMIC_RELAXED);
#endif
}

/* Keeps the lesser, so the outcome does not depend on the order of the offers. */
ON_ANY_DEVICE void
nearest_offer(Nearest *nearest, Nearest offer)
{
	Nearest known = nearest_read(nearest);

#ifdef __CUDA_ARCH__
	if (offer < known)
		atomicMin(nearest, offer);
#else
	while (offer < known && !__atomic_compare_exchange_n(nearest, &known, offer, 1,
	                                                     __ATOMIC_RELAXED, __ATOMIC_RELAXED))
		continue;
#endif
}

#endif
