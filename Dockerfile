# Targets: serve (the default; no PyTorch), serve-gpu and train.

FROM python:3.11-slim-bookworm AS venv
RUN python -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY constraints.txt .

FROM venv AS serve-packages
COPY . .
RUN --mount=type=cache,target=/root/.cache/pip \
    pip install --constraint constraints.txt ".[s3,text]"

# The CPU and GPU wheels overwrite each other's files. The extras bring the CUDA libraries.
FROM serve-packages AS gpu-packages
RUN --mount=type=cache,target=/root/.cache/pip \
    pip uninstall --yes onnxruntime \
    && pip install --constraint constraints.txt "onnxruntime-gpu[cuda,cudnn]"

FROM venv AS train-packages
# PyPI's PyTorch brings gigabytes of CUDA. To train on a GPU, set this to https://pypi.org/simple.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN --mount=type=cache,target=/root/.cache/pip \
    pip install --constraint constraints.txt --no-deps --index-url "$TORCH_INDEX" torch
COPY . .
RUN --mount=type=cache,target=/root/.cache/pip \
    pip install --constraint constraints.txt ".[demo,postgresql,s3,text]"

FROM python:3.11-slim-bookworm AS runtime
# A new volume takes its owner from this folder.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/reelrank reelrank \
    && install -d -o reelrank -g reelrank /var/lib/reelrank
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1 REELRANK_HOME=/var/lib/reelrank
WORKDIR /var/lib/reelrank
USER 10001:10001

FROM runtime AS train
COPY --from=train-packages /opt/venv /opt/venv
COPY scripts/first_fit.py /opt/scripts/
CMD ["reelrank-train", "--help"]

FROM runtime AS server
ENV REELRANK_HOST=0.0.0.0 REELRANK_PORT=8000
EXPOSE 8000
HEALTHCHECK --interval=5s --timeout=5s --start-period=2m \
    CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['REELRANK_PORT'])); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
CMD ["reelrank", "serve"]

FROM server AS serve-gpu
COPY --from=gpu-packages /opt/venv /opt/venv
ENV REELRANK_PROVIDER=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM server AS serve
COPY --from=serve-packages /opt/venv /opt/venv
