# The official PostgreSQL image, with the extension built for the CPU.
ARG PG_MAJOR=18
FROM postgres:$PG_MAJOR AS server

FROM server AS build
ARG PG_MAJOR
RUN apt-get update && \
    apt-get install -y --no-install-recommends gcc libc6-dev make "postgresql-server-dev-$PG_MAJOR"
COPY . /source
RUN make -s -j"$(nproc)" -C /source install DESTDIR=/installed \
        PG_CONFIG="/usr/lib/postgresql/$PG_MAJOR/bin/pg_config" && \
    install -Dm644 /source/LICENSE /installed/usr/share/doc/gpusdtw/copyright

FROM server
COPY --from=build /installed/ /
