#!/usr/bin/env bash
# Creates the namespace's Secrets with random values, and keeps those that exist.
#
#   k8s/create-secrets.sh
set -euo pipefail
namespace=${NAMESPACE:-eyescribe}

# create SECRET KEY...: the values pass through a pipe, where `ps` does not show them.
create() {
    local existing key value lines=""
    existing=$(kubectl -n "$namespace" get secret "$1" --ignore-not-found -o name)
    if [[ $existing ]]; then
        echo "$existing kept"
        return
    fi
    for key in "${@:2}"; do
        value=$(od -An -N20 -tx1 /dev/urandom | tr -d ' \n')
        lines+="$key=$value"$'\n'
    done
    printf %s "$lines" | kubectl -n "$namespace" create secret generic "$1" --from-env-file=/dev/stdin
}

create ray auth_token
create s3 AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
create postgres password
create mlflow password session_key
create serve token
create pseudonyms key
