# One GPU source, built for each vendor whose compiler was found. NVCC= or HIPCC= leaves one out.
GPU_SOURCES = $(filter gpu/%.h gpu/%.hip src/engine/%.h,$(ALL_SOURCES))
GPU_LIBRARIES = $(if $(NVCC),build/gpusdtw_cuda.so) $(if $(HIPCC),build/gpusdtw_hip.so)
BUILT_GPU_LIBRARIES = $(foreach library,$(GPU_LIBRARIES),$(shell ls $(library) 2>/dev/null))

# The driver compiles for any later NVIDIA GPU from the last target.
USUAL_CUDA_TARGETS = sm_70 sm_75 sm_80 sm_90 sm_100 sm_120
USUAL_HIP_TARGETS = gfx906 gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1101 gfx1102 gfx1150 gfx1151 gfx1200 gfx1201
KNOWN_CUDA_TARGETS = $(filter $(shell $(NVCC) --list-gpu-code 2>/dev/null),$(USUAL_CUDA_TARGETS))
KNOWN_HIP_TARGETS = $(foreach target,$(USUAL_HIP_TARGETS),$(shell \
	$(HIPCC) --offload-arch=$(target) --cuda-device-only -nogpuinc -fsyntax-only -x hip /dev/null \
	>/dev/null 2>&1 && echo $(target)))

# Naming a library, its compiler or its targets asks for it. Any other may fail, and the build goes on.
CUDA_IS_ASKED_FOR := $(NVCC)$(CUDA_TARGETS)$(filter build/gpusdtw_cuda.so,$(MAKECMDGOALS))
HIP_IS_ASKED_FOR := $(HIPCC)$(HIP_TARGETS)$(filter build/gpusdtw_hip.so,$(MAKECMDGOALS))
NAMED_HIP_TARGETS := $(HIP_TARGETS)

# sudo changes PATH and drops variables, so `make install` repeats what the last build chose.
# $(call recalled,VENDOR,1) is that build's compiler, and $(call recalled,VENDOR,2) its targets.
recalled = $(if $(filter install,$(MAKECMDGOALS)),$(shell sed -n $(2)p build/$(1)_configuration 2>/dev/null))
found = $(firstword $(shell command -v $(1)) $(wildcard $(2)/$(1)))
NVCC ?= $(or $(call recalled,cuda,1),$(call found,nvcc,/usr/local/cuda/bin),$(if $(CUDA_IS_ASKED_FOR),nvcc))
HIPCC ?= $(or $(call recalled,hip,1),$(call found,hipcc,/opt/rocm/bin),$(if $(HIP_IS_ASKED_FOR),hipcc))

# The compiler is asked once, and only if the targets are needed. One that knows none of them is
# broken, and is given them all so that it says why.
once = $(eval $(1) := $(strip $(2)))$($(1))
CUDA_TARGETS ?= $(call once,CUDA_TARGETS,$(or $(call recalled,cuda,2),$(KNOWN_CUDA_TARGETS),$(USUAL_CUDA_TARGETS)))
HIP_TARGETS ?= $(call once,HIP_TARGETS,$(or $(call recalled,hip,2),$(strip $(KNOWN_HIP_TARGETS)),$(USUAL_HIP_TARGETS)))

# Rewritten when it differs, so that another compiler or other targets build the library again. So does
# naming a target that the last build left out.
build/hip_configuration: IS_STALE = $(and $(NAMED_HIP_TARGETS),$(FAILED_HIP_TARGETS))
build/cuda_configuration: LINES = '$(or $(NVCC),$(error NVCC is empty))' '$(CUDA_TARGETS)'
build/hip_configuration: LINES = '$(or $(HIPCC),$(error HIPCC is empty))' '$(HIP_TARGETS)'
build/cuda_configuration build/hip_configuration: FORCE
	@mkdir -p $(@D)
	@printf '%s\n' $(LINES) | cmp -s - $@ || printf '%s\n' $(LINES) >$@
	@$(if $(IS_STALE),touch $@)

build/gpusdtw_cuda.so: $(GPU_SOURCES) build/cuda_configuration
	@rm -f $@
	$(if $(CUDA_IS_ASKED_FOR),,-)$(NVCC) -std=c++17 -O3 -fmad=false -Isrc -Igpu -shared --threads 0 \
		$(if $(WERROR),-Werror all-warnings) $(addprefix -Xcompiler ,-fPIC -fvisibility=hidden $(WARNINGS)) \
		$(foreach target,$(CUDA_TARGETS:sm_%=%),-gencode arch=compute_$(target),code=sm_$(target)) \
		-gencode $(subst sm_,compute_,arch=$(lastword $(CUDA_TARGETS)),code=$(lastword $(CUDA_TARGETS))) \
		-o $@ -x cu gpu/library.hip

# Pairing the floats of a strip into vectors would take more registers than a lane has.
build/gpusdtw_hip.so: $(GPU_SOURCES) build/hip_configuration
	$(if $(HIP_IS_ASKED_FOR),,-)NEEDS_EVERY_TARGET='$(NAMED_HIP_TARGETS)' scripts/hip-library $@ '$(HIP_TARGETS)' \
		$(HIPCC) -std=c++17 -fPIC -fvisibility=hidden -fno-gpu-flush-denormals-to-zero -fno-slp-vectorize \
		$(WARNINGS) $(EXACT_FLAGS) -Igpu

WHY_NO_CUDA ?= $(if $(NVCC),$(NVCC) failed,nvcc was not found)
WHY_NO_HIP ?= $(if $(HIPCC),$(HIPCC) failed,hipcc was not found)
is_built = $(filter build/gpusdtw_$(1).so,$(BUILT_GPU_LIBRARIES))
FAILED_HIP_TARGETS = $(strip $(foreach target,$(HIP_TARGETS),$(shell test -e build/hip/$(target).co || echo $(target))))

all: $(GPU_LIBRARIES)
	@echo "gpusdtw: built for the CPU$(if $(call is_built,cuda),; for NVIDIA $(CUDA_TARGETS))$(if \
		$(call is_built,hip),; for AMD $(filter-out $(FAILED_HIP_TARGETS),$(HIP_TARGETS)))"
	@$(if $(call is_built,cuda),,echo "gpusdtw: no NVIDIA library, because $(WHY_NO_CUDA)")
	@$(if $(call is_built,hip),,echo "gpusdtw: no AMD library, because $(WHY_NO_HIP)")
	@$(if $(and $(call is_built,hip),$(FAILED_HIP_TARGETS)),echo \
		"gpusdtw: $(HIPCC) failed for $(FAILED_HIP_TARGETS). Name the targets in HIP_TARGETS to try again")
