FROM python:3.11-slim AS wheel
COPY pyproject.toml README.md /source/
COPY serving /source/serving
COPY training /source/training
RUN pip wheel --no-deps --wheel-dir /wheel /source

FROM python:3.11-slim AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
COPY --from=wheel /wheel /wheel
RUN useradd --uid 10001 poise && pip install /wheel/*.whl

# docker build --target train -t poise-train .
FROM base AS train
ARG TORCH_INDEX
COPY constraints.txt /wheel/
RUN pip install -c /wheel/constraints.txt ${TORCH_INDEX:+--extra-index-url $TORCH_INDEX} \
        "$(echo /wheel/*.whl)[train]" \
    && install -d -o poise /job
ENV HOME=/tmp USER=poise
USER 10001
WORKDIR /job
CMD ["poise", "train"]

FROM base AS serve
# What is copied or mounted at /policy is served. The last is for plain gunicorn.
ENV POISE_HOST=0.0.0.0 POISE_POLICY_IF_PRESENT=/policy \
    GUNICORN_CMD_ARGS="--bind 0.0.0.0:8000 --worker-tmp-dir /dev/shm --no-control-socket"
COPY deploy/healthcheck.py /
USER 10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=3s --start-period=5s CMD ["python", "/healthcheck.py"]
CMD ["poise", "serve"]
