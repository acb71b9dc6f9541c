# shellcheck shell=bash
# Sourced by test-harnesses.sh and test-model.sh. Finds the binary, installs the harnesses' Python
# packages into the test cache, and defines `isolated`.

fail() {
  echo "$(basename "$0" .sh): $*" >&2
  exit 1
}

root=$(cd "$(dirname "$0")/.." && pwd)
binary=${METAHARNESS:-$root/target/debug/metaharness}
[ -x "$binary" ] || fail "$binary is missing: run cargo build, or set METAHARNESS"
binary=$(realpath "$binary")
PATH=$PATH:/usr/sbin:/sbin
for tool in python3 unshare ip; do
  command -v "$tool" >/dev/null || fail "$tool is missing: install Python 3.10, util-linux and iproute2"
done

cache=$(realpath -m "${METAHARNESS_TEST_CACHE:-$HOME/.cache/metaharness-tests}")
requirements=$root/baselines/harnesses/requirements.txt
venv=$cache/harnesses-$({ python3 -VV; cat "$requirements"; } | sha256sum | cut -c1-12)
if [ ! -e "$venv/installed" ]; then
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements"
  touch "$venv/installed"
fi

# isolated [NAME=VALUE...] COMMAND: runs it with only loopback, a throw-away home and a bare environment.
isolated() {
  # Bringing loopback up takes root in the namespace. An ordinary user then becomes that user again.
  local enter=(unshare --net) become=()
  if ! "${enter[@]}" true 2>/dev/null; then
    enter=(unshare --user --map-root-user --net)
    become=(unshare --user --map-user="$(id -u)" --map-group="$(id -g)")
    "${enter[@]}" true || fail "cannot make a network namespace: allow user namespaces, or run as root"
  fi
  home=$(mktemp -d)
  trap 'rm -rf "$home"' EXIT
  "${enter[@]}" sh -c 'ip link set lo up && exec "$@"' sh "${become[@]}" \
    env -i HOME="$home" PATH="$venv/bin:/usr/local/bin:/usr/bin:/bin" LANG=C.UTF-8 METAHARNESS="$binary" "$@"
}
