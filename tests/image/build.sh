#!/usr/bin/env bash
# Builds the real Dockerfile into the store FOLDER, on Debian and as root, and pulls no image.
#
#   tests/image/build.sh FOLDER
#
# The three images that a site would pull are replaced by stand-ins under the same names, which
# are made from Debian's and conda-forge's packages. A second call rebuilds only what has changed.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
store=$(realpath --canonicalize-missing "$1")
cd "$here/../.."

packages=(podman buildah runc catatonit netavark aardvark-dns iptables iproute2 debootstrap)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${packages[@]}"
fi
conda() { micromamba create --yes --quiet --channel conda-forge "$@"; }
[[ -x $store/tools/bin/aws ]] || conda --prefix "$store/tools" docker-compose awscli

podman() {
    command podman --root "$store/images" --runroot "$store/run" --storage-driver overlay \
        --runtime runc --cgroup-manager cgroupfs --events-backend none "$@"
}
named() { sed -n "s|^ *image: \($1:[^ ]*\).*|\1|p" "$2"; }

root=$store/root
new_root() {
    [[ -f $store/debian.tar ]] || {
        rm -rf "$root"
        debootstrap --variant=minbase --include=python3-venv,ca-certificates bookworm "$root"
        rm -r "$root"/var/cache/apt/archives/*.deb
        tar -C "$root" -cf "$store/debian.partial" .
        mv "$store/debian.partial" "$store/debian.tar"
    }
    rm -rf "$root" && mkdir "$root" && tar -C "$root" -xf "$store/debian.tar"
}
# import NAME INSTRUCTION...
import() {
    local changes=() change
    for change in "ENV PATH=/opt/conda/bin:/usr/local/bin:/usr/sbin:/usr/bin" "${@:2}"; do
        changes+=(--change "$change")
    done
    tar -C "$root" -c . | podman import --quiet "${changes[@]}" - "docker.io/$1"
    rm -rf "$root"
}

python=library/$(sed -n 's/^ARG PYTHON_IMAGE=//p' k8s/Dockerfile)
if ! podman image exists "docker.io/$python"; then
    new_root
    chroot "$root" /usr/bin/python3 -m venv /usr/local
    # It trusts whom this machine trusts, so that it reaches the same mirrors.
    cp /etc/ssl/certs/ca-certificates.crt "$root/etc/site.crt"
    import "$python" "ENV LANG=C.UTF-8" "ENV "{PIP_CERT,SSL_CERT_FILE,REQUESTS_CA_BUNDLE}=/etc/site.crt \
        "ENV PIP_FIND_LINKS=/mnt/wheels" "ENV PIP_DEFAULT_TIMEOUT=180" "ENV HF_HUB_DISABLE_XET=1"
fi

postgres=library/$(named postgres k8s/base/postgres.yaml)
if ! podman image exists "docker.io/$postgres"; then
    new_root
    conda --prefix "$root/opt/conda" --relocate-prefix /opt/conda "postgresql=${postgres##*:}"
    chroot "$root" /usr/sbin/groupadd --gid 999 postgres
    chroot "$root" /usr/sbin/useradd --system --uid 999 --gid 999 postgres
    install --directory --mode 1777 --owner 999 --group 999 "$root/var/lib/postgresql"
    install "$here/postgres-entry.sh" "$root/usr/local/bin/"
    import "$postgres" "ENV PGDATA=/var/lib/postgresql/18/docker" "STOPSIGNAL SIGINT" \
        'ENTRYPOINT ["postgres-entry.sh"]' 'CMD ["postgres"]'
fi

seaweed=$(named chrislusf/seaweedfs k8s/components/s3-store/seaweedfs.yaml)
if ! podman image exists "docker.io/$seaweed"; then
    new_root
    conda --prefix "$root/opt/conda" --relocate-prefix /opt/conda "seaweedfs=${seaweed##*:}"
    install --directory --owner 1000 --group 1000 "$root/data"
    import "$seaweed" 'ENTRYPOINT ["weed"]' "WORKDIR /data"
fi

# Wheels that pip already has on this machine are not fetched again.
wheels=()
[[ -d ${PIP_FIND_LINKS:-} ]] && wheels=(--volume "$PIP_FIND_LINKS:/mnt/wheels:ro")
podman build --file k8s/Dockerfile --tag docker.io/library/eyescribe:0.1.0-cpu --pull-never \
    --network host "${wheels[@]}" --build-arg ENCODERS=resnet18.a1_in1k .
podman image prune --force >/dev/null
