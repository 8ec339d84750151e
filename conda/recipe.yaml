# `make conda` builds these packages with rattler-build.
context:
  version: "0.3.0"
  cuda_targets: ${{ env.get("CUDA_TARGETS", default="") }}

recipe:
  name: gpusdtw
  version: ${{ version }}

source:
  path: ..

outputs:
  - package:
      name: postgresql-gpusdtw
    build:
      script:
        # PostgreSQL's headers include this one, which only the older glibc that built it has.
        - mkdir -p build/include && echo '#include <locale.h>' >build/include/xlocale.h
        - make -s -j"$CPU_COUNT" install CC="$CC" PG_CONFIG="$PREFIX/bin/pg_config" PG_CPPFLAGS=-Ibuild/include NVCC= HIPCC=
    requirements:
      build:
        - ${{ compiler("c") }}
        - ${{ stdlib("c") }}
        - make
      host:
        - postgresql ${{ postgresql }}.*
      run:
        - postgresql ${{ postgresql }}.*
    about:
      summary: Exact dynamic time warping search for PostgreSQL

  - package:
      name: gpusdtw
    build:
      noarch: python
      script: python -m pip install --no-deps --no-build-isolation .
      python:
        entry_points:
          - gpusdtw = gpusdtw.command:main
    requirements:
      host:
        - python 3.11.*
        - hatchling >=1.27
        - pip
      run:
        - postgresql-gpusdtw ==${{ version }}
        - python >=3.11
        - numpy >=1.26
        - pandas >=2.2
        - psycopg >=3.3.3
        - tqdm >=4.66
        - matplotlib-base >=3.8
    about:
      summary: The Python package of gpusdtw, with the extension and PostgreSQL

  - package:
      name: gpusdtw-cuda
    build:
      skip: cuda_targets == ""
      script:
        - make -s build/gpusdtw_cuda.so PG_CONFIG="$PREFIX/bin/pg_config" NVCC=nvcc CUDA_TARGETS="${{ cuda_targets }}"
        - install build/gpusdtw_cuda.so "$("$PREFIX/bin/pg_config" --pkglibdir)"
    requirements:
      build:
        - ${{ compiler("cxx") }}
        - ${{ stdlib("c") }}
        - cuda-nvcc 13.*
        - make
      host:
        - postgresql ${{ postgresql }}.*
      run:
        - postgresql-gpusdtw ==${{ version }}
    about:
      summary: The NVIDIA library of gpusdtw

about:
  license: PostgreSQL
  license_file: LICENSE
