#!/bin/sh
# Install the programs that the tests run and PyPI lacks, or say how to.
set -eu
cd "$(dirname "$0")/.."
tools="$PWD/.tools"
PATH="$PATH:$tools/bin:$tools/debian"
# Debian keeps PostgreSQL's programs off the PATH.
for folder in /usr/lib/postgresql/*/bin; do PATH="$PATH:$folder"; done

have() { command -v "$1" >/dev/null 2>&1; }

# Takes PROGRAM or PROGRAM:PACKAGE words, and prints the packages whose program is absent.
missing() {
    for pair in "$@"; do
        have "${pair%%:*}" || printf '%s ' "${pair##*:}"
    done
}
missing_from_system() { missing redis-server chromium openssl git curl node:nodejs npm; }
missing_from_conda() { missing docker-compose kustomize minio:minio-server initdb:postgresql; }

# Never asks for a password.
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi; }

packages=$(missing_from_system)
if [ -n "$packages" ] && have apt-get && as_root true 2>/dev/null; then
    as_root apt-get update -qq || true
    # shellcheck disable=SC2086
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $packages || true
fi

packages=$(missing_from_conda)
for conda in micromamba mamba conda; do
    if [ -n "$packages" ] && have "$conda"; then
        if [ -d "$tools/conda-meta" ]; then verb=install; else verb=create; fi
        # shellcheck disable=SC2086
        "$conda" "$verb" -y -q -p "$tools" --override-channels -c conda-forge $packages || true
        break
    fi
done

# Unpacked and not installed, since Debian's package would start a Prometheus service.
missing_prometheus() { have prometheus && have promtool || printf 'prometheus promtool'; }
if [ -n "$(missing_prometheus)" ] && have apt-get; then
    as_root apt-get update -qq 2>/dev/null || true
    scratch=$(mktemp -d)
    chmod 755 "$scratch"
    # trixie and later ship promtool in a package of its own.
    (cd "$scratch" && apt-get download -qq prometheus && apt-get download -qq promtool) 2>/dev/null || true
    for archive in "$scratch"/*.deb; do
        [ ! -f "$archive" ] || dpkg-deb -x "$archive" "$scratch"
    done
    mkdir -p "$tools/debian"
    cp "$scratch/usr/bin/prometheus" "$scratch/usr/bin/promtool" "$tools/debian" || true
    rm -rf "$scratch"
fi

system=$(missing_from_system)
prometheus=$(missing_prometheus)
conda=$(missing_from_conda)
if [ -n "$system" ]; then
    echo "The tests need: $system" >&2
    echo "  Debian: sudo apt-get install $system" >&2
    echo "  Elsewhere, use your package manager. Redis must be 7 or later." >&2
fi
if [ -n "$conda" ]; then
    echo "The deployment and database tests need: $conda" >&2
    echo "  Put them on PATH, or install micromamba (https://mamba.readthedocs.io) and run this again." >&2
fi
if [ -n "$prometheus" ]; then
    echo "The monitoring tests need prometheus and promtool on PATH: https://prometheus.io/download/" >&2
fi
[ -z "$system$conda$prometheus" ]
