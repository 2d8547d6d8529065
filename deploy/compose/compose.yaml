# indexerd and its database. From the repository's root:
#
#   export INDEXERD_PROJECT=/path/to/folder    # holds indexerd.yaml and its ABI files
#   export POSTGRES_PASSWORD=$(openssl rand -hex 16) INDEXERD_ADMIN_TOKEN=$(openssl rand -hex 16)
#   docker compose -f deploy/compose/compose.yaml up --build
name: indexerd

services:
  indexerd:
    build: ../..
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      DATABASE_URL: postgres://indexerd@postgres/indexerd
      # Kept out of the URL, where some characters would need escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a password for the database}
      INDEXERD_ADMIN_TOKEN: ${INDEXERD_ADMIN_TOKEN:-}
    env_file:
      # The variables that indexerd.yaml names.
      - {path: "${INDEXERD_PROJECT}/.env", required: false}
    volumes:
      - ${INDEXERD_PROJECT:?set it to the absolute path of the folder that holds indexerd.yaml}:/etc/indexerd:ro
    ports:
      - 127.0.0.1:4000:4000
      - 127.0.0.1:8080:8080
      - 127.0.0.1:9090:9090
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: indexerd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    shm_size: 256m
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the server does not offer while it is being initialized.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, indexerd]
      interval: 2s
      retries: 30

volumes:
  data:
