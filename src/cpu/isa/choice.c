#include "cpu/base/kernels.h"

const Kernels *const all_kernels[] = {
#if defined(__x86_64__)
	&kernels_avx512,
	&kernels_avx2,
#elif defined(__aarch64__)
	&kernels_neon,
#endif
	&kernels_portable,
	NULL,
};

const Kernels *
best_kernels(void)
{
	for (const Kernels *const *kernels = all_kernels; *kernels != NULL; kernels++)
		if ((*kernels)->supported())
			return *kernels;
	return &kernels_portable;
}
