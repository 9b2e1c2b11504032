#!/usr/bin/env bash
# Starts a copy of a suspended RayJob, with further flags of `eyescribe tune`, and prints its name.
#
#   k8s/start-sweep.sh cmn --data NAME [--set KEY=VALUE]...
set -euo pipefail
namespace=${NAMESPACE:-eyescribe}
template=tune-${1:?name a sweep: cmn, r2gen or keyword-fusion}
shift

field() { kubectl -n "$namespace" get rayjob "$template" -o "jsonpath={$1}"; }

spec=$(field .spec)
entrypoint=$(field .spec.entrypoint)
quote="'\\''"
for flag in "$@"; do
    entrypoint+=" '${flag//\'/"$quote"}'"
done
# The same command gets the same name, so that it cannot run twice at once.
name=$template-$(cksum <<<"$entrypoint" | cut -d' ' -f1)
in_json=$(sed 's/[\\"]/\\&/g' <<<"$entrypoint")

printf '{"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "%s"}, "spec": %s}' \
    "$name" "$spec" |
    kubectl patch --local -f - -o json --type merge \
        -p "{\"spec\": {\"suspend\": false, \"entrypoint\": \"$in_json\"}}" |
    kubectl -n "$namespace" create -f - -o 'jsonpath={.metadata.name}{"\n"}'
