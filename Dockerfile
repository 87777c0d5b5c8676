FROM python:3.11-slim-bookworm

# For `psitrial backup` and `restore`. Keep it at the version of the server in docker-compose.yml: a newer
# pg_dump writes what an older server cannot restore, and an older one refuses a newer server.
RUN apt-get update \
    && apt-get install -y --no-install-recommends postgresql-client-15 \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY migrations migrations
COPY examples examples
RUN pip install --no-cache-dir --constraint constraints.txt ".[dask]" \
    && useradd --create-home --uid 10001 psitrial \
    && install -d -o psitrial -m 700 /data

USER psitrial
WORKDIR /home/psitrial
ENV PSITRIAL_DATA_DIR=/data PYTHONUNBUFFERED=1
# Compile the engine now, so that a container starts quickly.
RUN python -c "from psitrial.service.trials.warm_up import warm_up; warm_up()"

VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=90s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health', timeout=4)"]
CMD ["psitrial", "serve", "--host", "0.0.0.0", "--port", "8000", "--workers", "2"]
