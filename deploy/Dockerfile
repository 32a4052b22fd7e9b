# From the top of the repository:
#   docker build --file deploy/Dockerfile --tag localhost/devherd:0.1.0 .
# BASE is any Debian or Ubuntu image with Python 3.11 or later, pip and venv. With 3.13, the
# processes share the most memory.
ARG BASE=python:3.13-slim-trixie

FROM ${BASE} AS build
ENV PIP_ONLY_BINARY=:all: PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
RUN python3 -m venv /tools && python3 -m venv --without-pip /opt/devherd
COPY requirements.lock requirements-dev.lock ./
RUN /tools/bin/pip install --constraint requirements-dev.lock hatchling \
    && /tools/bin/pip --python /opt/devherd/bin/python install --no-deps --requirement requirements.lock
COPY . .
RUN /tools/bin/hatchling build --target wheel \
    && /tools/bin/pip --python /opt/devherd/bin/python install --no-deps dist/*.whl \
    && ln -s /opt/devherd/lib/python3*/site-packages/devherd/supervisor.conf /opt/devherd/ \
    && python3 -m compileall -q -f --invalidation-mode unchecked-hash /opt/devherd/lib

FROM ${BASE}
# Python's own images come without bytecode, and a read-only root could never keep any: each
# start would cost 2 s and 8 MiB more.
RUN { ldconfig -p | grep -q libudev.so.1 \
        || { apt-get update && apt-get install -y --no-install-recommends libudev1; }; } \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m compileall -q -f --invalidation-mode unchecked-hash -x '/(test|site-packages|lib2to3|idlelib)/' \
        "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && mkdir -m 700 /run/devherd /var/lib/devherd \
    && ln -s /opt/devherd/supervisor.conf /etc/supervisord.conf
COPY --from=build /opt/devherd /opt/devherd
# supervisorctl finds its socket through the second. supervisord insists on the third.
ENV PATH=/opt/devherd/bin:${PATH} DEVHERD_RUNTIME_DIR=/run/devherd TMPDIR=/run/devherd
# With no arguments it is `devherd run`, which becomes supervisord.
ENTRYPOINT ["devherd"]
CMD []
