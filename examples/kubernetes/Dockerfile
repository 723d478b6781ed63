# Build it from the root of the repository: docker build -f examples/kubernetes/Dockerfile -t pelton .
FROM rust:1.95-bookworm AS build
COPY . /source
RUN cargo install --locked --path /source/cli --root /installed && strip /installed/bin/pelton

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates ocl-icd-libopencl1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home pelton
COPY --from=build /installed/bin/pelton /usr/local/bin/
# With this, NVIDIA's runtime brings its OpenCL driver into the container.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
ENTRYPOINT ["pelton"]
