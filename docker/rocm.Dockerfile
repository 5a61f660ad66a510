# From the repository's root: docker build -f docker/rocm.Dockerfile -t graft-rocm .
# Then: docker run --device /dev/kfd --device /dev/dri graft-rocm make gpu-test GPU=hip
# For Hygon's DTK, give its image as BASE and gfx928 as GPUS. Mount an ORT for ROCm, and name it in
# ONNXRUNTIME_DIR.
ARG BASE=rocm/dev-ubuntu-24.04:6.4-complete
FROM ${BASE}
ARG GPUS="gfx906;gfx90a"
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates cmake make python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /graft
COPY . .
ENV CMAKE_OPTIONS="-DCMAKE_HIP_ARCHITECTURES='${GPUS}'"
RUN make DEVICES="cpu;hip"
ENV PATH=/graft/build/bin:$PATH
CMD ["graft", "doctor"]
