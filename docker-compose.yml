# Set POSTGRES_PASSWORD and PSITRIAL_ADMIN_TOKEN first, in the environment or in a .env file.
services:
  psitrial:
    build: .
    restart: unless-stopped
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      PSITRIAL_DATABASE_URL: postgresql://psitrial@postgres/psitrial
      # Apart from the URL, so that it may hold any character.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
      PSITRIAL_ADMIN_TOKEN: ${PSITRIAL_ADMIN_TOKEN:?set PSITRIAL_ADMIN_TOKEN}
      PSITRIAL_PUBLIC_URL: ${PSITRIAL_PUBLIC_URL:-}
      PSITRIAL_OIDC_ISSUER: ${PSITRIAL_OIDC_ISSUER:-}
      PSITRIAL_OIDC_CLIENT_ID: ${PSITRIAL_OIDC_CLIENT_ID:-}
      PSITRIAL_OIDC_CLIENT_SECRET: ${PSITRIAL_OIDC_CLIENT_SECRET:-}
      PSITRIAL_OIDC_NAME: ${PSITRIAL_OIDC_NAME:-}
      PSITRIAL_OIDC_ONLY: ${PSITRIAL_OIDC_ONLY:-}
      PSITRIAL_DASK_SCHEDULER: ${PSITRIAL_DASK_SCHEDULER:-}
    volumes:
      - keys:/data
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: psitrial
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "psitrial"]
      interval: 5s
      retries: 12

  # Simulations on Dask: set PSITRIAL_DASK_SCHEDULER=tcp://scheduler:8786, then
  #   docker compose --profile dask up --scale worker=4
  # Whoever reaches the scheduler can run code on it, so its port is not published.
  scheduler: &dask
    build: .
    profiles: [dask]
    restart: unless-stopped
    command: dask scheduler --no-dashboard
    healthcheck:
      disable: true

  worker:
    <<: *dask
    command: dask worker tcp://scheduler:8786 --nthreads 1 --no-dashboard
    depends_on:
      - scheduler

volumes:
  keys:
  database:
