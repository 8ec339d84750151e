# One GPU source, built for each vendor whose compiler was found. NVCC= or HIPCC= leaves one out.
GPU_SOURCES = $(filter gpu/%.h gpu/%.hip src/engine/%.h,$(ALL_SOURCES))
GPU_LIBRARIES = $(if $(NVCC),build/gpusdtw_cuda.so) $(if $(HIPCC),build/gpusdtw_hip.so)

# The driver compiles for any later NVIDIA GPU from the last target.
CUDA_TARGETS ?= $(filter $(shell $(NVCC) --list-gpu-code),sm_75 sm_80 sm_90)
HIP_TARGETS ?= $(foreach target,gfx906 gfx908 gfx90a gfx942 gfx1030 gfx1100,$(shell \
	$(HIPCC) --offload-arch=$(target) -fsyntax-only -x hip /dev/null 2>/dev/null && echo $(target)))

build/gpusdtw_cuda.so: $(GPU_SOURCES)
	@mkdir -p $(@D)
	$(NVCC) -std=c++17 -O3 -fmad=false -Isrc -shared --threads 0 $(if $(WERROR),-Werror all-warnings) \
		$(addprefix -Xcompiler ,-fPIC -fvisibility=hidden $(WARNINGS)) \
		$(foreach target,$(CUDA_TARGETS:sm_%=%),-gencode arch=compute_$(target),code=sm_$(target)) \
		-gencode $(subst sm_,compute_,arch=$(lastword $(CUDA_TARGETS)),code=$(lastword $(CUDA_TARGETS))) \
		-o $@ -x cu gpu/library.hip

build/gpusdtw_hip.so: $(GPU_SOURCES)
	@mkdir -p $(@D)
	$(HIPCC) -std=c++17 -shared -fPIC -fvisibility=hidden -fno-gpu-flush-denormals-to-zero \
		$(WARNINGS) $(EXACT_FLAGS) $(addprefix --offload-arch=,$(HIP_TARGETS)) -o $@ gpu/library.hip
