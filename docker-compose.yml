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
      # A proxy on this machine reaches the container from the gateway of the network below.
      FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-${PSITRIAL_NETWORK:-172.30.87}.1}
      # Each of these is passed on if it is set.
      SSL_CERT_FILE:
      PSITRIAL_PUBLIC_URL:
      PSITRIAL_METRICS_TOKEN:
      PSITRIAL_SIGNING_KEY:
      PSITRIAL_SIGNING_KEY_FILE:
      PSITRIAL_DATABASE_WAIT_SECONDS:
      PSITRIAL_IDLE_MINUTES:
      PSITRIAL_OIDC_ISSUER:
      PSITRIAL_OIDC_CLIENT_ID:
      PSITRIAL_OIDC_CLIENT_SECRET:
      PSITRIAL_OIDC_NAME:
      PSITRIAL_OIDC_ONLY:
      PSITRIAL_SMTP_HOST:
      PSITRIAL_SMTP_PORT:
      PSITRIAL_SMTP_TLS:
      PSITRIAL_SMTP_USER:
      PSITRIAL_SMTP_PASSWORD:
      PSITRIAL_MAIL_FROM:
      PSITRIAL_SIMULATION_WORKERS:
      PSITRIAL_DASK_SCHEDULER:
    volumes:
      - keys:/data
      - ${PSITRIAL_BACKUPS:-./backups}:/backups
    # Requests get 20 s to finish. Then simulations and notices are handed back.
    stop_grace_period: 40s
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

networks:
  default:
    ipam:
      config:
        - subnet: ${PSITRIAL_NETWORK:-172.30.87}.0/24
          gateway: ${PSITRIAL_NETWORK:-172.30.87}.1

volumes:
  keys:
  database:
