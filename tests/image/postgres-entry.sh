#!/usr/bin/env bash
# What the manifests ask of PostgreSQL's own image: a first start makes the user and the database.
set -euo pipefail
if [[ $(id -u) == 0 ]]; then
    chown postgres: /var/lib/postgresql
    exec setpriv --reuid postgres --regid postgres --clear-groups "$0" "$@"
fi
if [[ ! -s $PGDATA/PG_VERSION ]]; then
    initdb --username "$POSTGRES_USER" --pwfile <(echo "${POSTGRES_PASSWORD:?}") --encoding UTF8
    echo "host all all all scram-sha-256" >> "$PGDATA/pg_hba.conf"
    echo "listen_addresses = '*'" >> "$PGDATA/postgresql.conf"
    echo "CREATE DATABASE \"$POSTGRES_DB\"" | postgres --single postgres
fi
exec "$@"
