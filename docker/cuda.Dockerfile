# From the repository's root: docker build -f docker/cuda.Dockerfile -t graft-cuda .
# Then: docker run --gpus all graft-cuda make gpu-test
FROM nvidia/cuda:13.0.0-cudnn-devel-ubuntu24.04
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates cmake make python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /graft
COPY . .
RUN make DEVICES="cpu;cuda"
RUN python3 -m venv /opt/ort && /opt/ort/bin/pip install --no-cache-dir onnxruntime-gpu==1.32.0
ENV PATH=/graft/build/bin:$PATH ONNXRUNTIME_DIR=/opt/ort
CMD ["graft", "doctor"]
