#!/usr/bin/env bash
# Runs a command while a podman with a store of its own answers `docker` and `docker compose`.
#
# Usage: podman.sh TOOLS IMAGE COMMAND...
#   TOOLS  the conda environment with podman, runc, the Docker client and Compose
#   IMAGE  a tar file, which stands in for `debian:bookworm-slim`
set -euo pipefail
tools=$1
engine=$(mktemp -d -t podman-XXXXXX)
mkdir -p "$engine/docker/cli-plugins" "$HOME/.config/containers"
echo '{}' >"$engine/docker/config.json"
ln -s "$tools/bin/docker-compose" "$engine/docker/cli-plugins/"
cat >"$engine/storage.conf" <<END
[storage]
driver = "overlay"
graphroot = "$engine/graph"
runroot = "$engine/run"
[storage.options.overlay]
skip_mount_home = "true"
END
echo 'unqualified-search-registries = []' >"$engine/registries.conf"
echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$HOME/.config/containers/policy.json"
# podman's default limits are higher than a machine without CAP_SYS_RESOURCE may set, and crun rejects hybrid cgroups.
cat >"$engine/containers.conf" <<END
[containers]
netns = "none"
default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=4096:4096"]
[engine]
runtime = "$tools/bin/runc"
helper_binaries_dir = ["$tools/bin", "$tools/lib/podman", "$tools/libexec/podman"]
cgroup_manager = "cgroupfs"
events_logger = "file"
exit_command_delay = 10
lock_type = "file"
tmp_dir = "$engine/tmp"
[network]
network_config_dir = "$engine/net"
END
export CONTAINERS_CONF=$engine/containers.conf CONTAINERS_STORAGE_CONF=$engine/storage.conf
export CONTAINERS_REGISTRIES_CONF=$engine/registries.conf PODMAN_IGNORE_CGROUPSV1_WARNING=1
export DOCKER_HOST=unix://$engine/api.sock DOCKER_CONFIG=$engine/docker DOCKER_BUILDKIT=0

# To tell its version, podman has dpkg search every package for its helpers. With no database that takes no time.
DPKG_ADMINDIR=$engine/no-packages podman system service --time=0 "$DOCKER_HOST" 2>"$engine/log" &
service=$!
stop_engine() {
  podman rm --all --force --time 0 >/dev/null || true
  kill "$service" && wait "$service" || true
  findmnt --list --noheadings --output TARGET | grep "^$engine/" | sort -r | xargs -r -d '\n' umount --lazy || true
  # podman's own clean-up commands may still be writing there.
  rm -rf "$engine" || true
}
trap stop_engine EXIT
until [ -S "$engine/api.sock" ]; do
  kill -0 "$service" || { cat "$engine/log" >&2 && exit 1; }
  sleep 0.2
done
podman import --quiet "$2" docker.io/library/debian:bookworm-slim >/dev/null
"${@:3}"
