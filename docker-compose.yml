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

volumes:
  keys:
  database:
