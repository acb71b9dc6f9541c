#!/usr/bin/env bash
# Runs tests/harbor/test_*.py: metaharness with the real Harbor on podman, against a scripted model. The containers' image
# is made here from Debian's packages, so no registry is contacted. The tests get a network with nothing but loopback, a
# throw-away home and no telemetry. It needs root.
#
# Usage: scripts/test-harbor.sh [unittest arguments, such as -k killed]
#        scripts/test-harbor.sh --run COMMAND...    runs a command of yours with that Harbor and that engine instead
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where the tools are installed (default: ~/.cache/metaharness-tests)
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

harbor=0.26.0
programs=(python=3.12 podman=5.8.2 runc=1.4.1 docker-cli=29.5.2 docker-compose=5.5.1)
# Terminus 2 needs tmux, and an agent inside a container needs a way to call its model.
image_packages=tmux,curl

# make_image FOLDER: leaves the files of a small Debian in FOLDER/image.tar, once.
make_image() (
  unless_installed "$1"
  if ! command -v mmdebstrap >/dev/null; then
    apt-get update -qq && apt-get install -qqy --no-install-recommends mmdebstrap >/dev/null
  fi
  mkdir -p "$1"
  mmdebstrap --quiet --variant=essential --include="$image_packages" --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' bookworm "$1/image.tar"
  touch "$1/installed"
)

[ "$(id -u)" = 0 ] || fail "this needs root, to make an image and to run podman in a network namespace"
tools=$cache/harbor-tools-$(echo "${programs[*]}" | sha256sum | cut -c1-12)
venv=$tools-harbor$harbor
image=$cache/harbor-image-$(echo "$image_packages" | sha256sum | cut -c1-12)
make_image "$image" &
install_conda "$tools" "${programs[@]}"
PATH=$tools/bin:$PATH install_python "$venv" "harbor==$harbor"
collect_garbage_rarely "$venv"
wait $!

python=$(python3 -c 'import sys; print(sys.executable)')
if [ "${1:-}" = --run ]; then
  command=("${@:2}")
else
  command=("$python" -B -m unittest discover --verbose --start-directory "$root/tests/harbor" "$@")
fi
isolated "$venv/bin:$tools/bin:/usr/sbin" HARBOR_TELEMETRY=off LITELLM_LOCAL_MODEL_COST_MAP=True \
  PYTHONPATH="$root/scripts/lib:$root/tests/harnesses" \
  bash "$root/scripts/lib/podman.sh" "$tools" "$image/image.tar" "${command[@]}"
