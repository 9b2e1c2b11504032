#!/usr/bin/env bash
# Writes compose/.env, with random secrets and the folder from which files are imported.
#
#   compose/setup.sh FOLDER
set -euo pipefail
files=$(realpath --canonicalize-existing "${1:?name the folder with the files to import}")
env=$(dirname "$0")/.env
if [[ -e $env ]]; then
    echo "$env exists, and the stores know its secrets. To change the folder, edit FILES there." >&2
    exit 2
fi
if [[ $files == *[\'$'\n']* ]]; then
    echo "Compose cannot read a folder's name with a quote or a line break. Rename it." >&2
    exit 2
fi

umask 077
{
    echo "FILES='$files'"
    for secret in RAY_AUTH_TOKEN AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY POSTGRES_PASSWORD \
        MLFLOW_PASSWORD MLFLOW_SESSION_KEY SERVE_TOKEN PSEUDONYM_KEY; do
        # With a prefix, since a variable of the shell would overrule one of the same name here.
        echo "SECRET_$secret=$(od -An -N20 -tx1 /dev/urandom | tr -d ' \n')"
    done
} > "$env"
echo "Wrote $env. Keep a copy of it with your backups."
