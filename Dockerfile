# The targets are `cpu`, `cuda13` and `cuda`, the default. constraints.txt pins the Python packages.
FROM python:3.11.14-slim-bookworm AS base

FROM base AS build-cpu
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY client/teletensor client/teletensor
COPY service service
RUN python -m venv --without-pip /opt/teletensor \
    && pip --python /opt/teletensor/bin/python install \
        --no-cache-dir --only-binary :all: --constraint constraints.txt .

# CuPy, NVRTC and cuBLAS are wheels and the driver is the host's, so no CUDA base image is needed.
FROM build-cpu AS build-cuda
RUN pip --python /opt/teletensor/bin/python install \
        --no-cache-dir --only-binary :all: --constraint constraints.txt '.[cuda]'

FROM build-cpu AS build-cuda13
RUN pip --python /opt/teletensor/bin/python install \
        --no-cache-dir --only-binary :all: --constraint constraints.txt '.[cuda13]'

FROM base AS runtime
LABEL org.opencontainers.image.title=teletensor \
    org.opencontainers.image.version=0.2.0 \
    org.opencontainers.image.licenses=MIT
# A new named volume takes its owner from the folder that it covers.
RUN install -d -o 10001 -g 10001 /data /cache
COPY deploy/image /opt/image
ENV PATH=/opt/teletensor/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    TELETENSOR_HOST=0.0.0.0 \
    TELETENSOR_DATA_DIR=/data \
    TELETENSOR_CACHE_DIR=/cache
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
VOLUME ["/data", "/cache"]
EXPOSE 8000
# The first start compiles the kernels.
HEALTHCHECK --interval=10s --timeout=15s --start-period=10m CMD ["python", "/opt/image/health.py"]
ENTRYPOINT ["python", "/opt/image/entrypoint.py", "teletensor"]
CMD ["serve"]

FROM runtime AS cpu
COPY --from=build-cpu /opt/teletensor /opt/teletensor
ENV TELETENSOR_DEVICE=cpu

FROM runtime AS gpu-runtime
# With `cuda`, a container that was given no GPU exits and says why, rather than use the CPU.
# Some clusters mount the driver at /usr/local/nvidia without telling the loader.
ENV TELETENSOR_DEVICE=cuda \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64

FROM gpu-runtime AS cuda13
COPY --from=build-cuda13 /opt/teletensor /opt/teletensor

FROM gpu-runtime AS cuda
COPY --from=build-cuda /opt/teletensor /opt/teletensor
