# From the repository's root: docker build -f docker/cpu.Dockerfile -t graft .
FROM debian:12-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates make python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /graft
COPY . .
RUN make demo
ENV PATH=/graft/build/bin:$PATH
CMD ["graft", "doctor"]
