#!/usr/bin/env bash
# Installs the working tree by four routes: git, the crate, a wheel and the sdist. With the sources deleted, each
# program must unpack every example exactly, and take the router to a held-out gain.
#
# The routes share a target folder, so dependencies compile once. To save minutes they use the dev profile, and start
# from a copy of the checkout's dependencies.
#
# Usage: scripts/test-install.sh [--full | --release]
#   --full                  also the sdist, which is otherwise only packed
#   --release               the same, and builds what users get
#   METAHARNESS_TEST_CACHE  where maturin and the target folder go (default: ~/.cache/metaharness-tests)
set -euo pipefail
needs_binary=no
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"
need cargo cc git python3 tar

maturin=$(grep -o 'maturin==[0-9.]*' "$root/pyproject.toml")
tools=$cache/${maturin/==/-}
install_python "$tools" "$maturin"

export CARGO_TARGET_DIR=$cache/install-target
export CARGO_INCREMENTAL=0
case ${1:-} in
  "" | --full) profile=dev ;;
  --release) profile=release ;;
  *) fail "unknown argument $1: give --full, --release or nothing" ;;
esac
if [ $profile = dev ] && [ -d "$root/target/debug" ] && [ ! -e "$CARGO_TARGET_DIR/debug" ]; then
  mkdir -p "$CARGO_TARGET_DIR"
  cp -a "$root/target/debug" "$CARGO_TARGET_DIR"
fi
export PIP_DISABLE_PIP_VERSION_CHECK=1
largest_package=$((2 * 1024 * 1024))
scratch=$(mktemp -d)
# cargo keeps its own copies of a repository, under that repository's name.
copies=${CARGO_HOME:-$HOME/.cargo}/git name=metaharness-test-$$
clean_up() {
  rm -rf "$sources" "$copies"/{db,checkouts}/"$name"-*
}
trap 'clean_up; rm -rf "$scratch"' EXIT
sources=$scratch/sources

quietly() {
  "$@" >"$scratch/log" 2>&1 || {
    cat "$scratch/log" >&2
    fail "failed: $*"
  }
}

# compile ROUTE COMMAND...: runs a command that must compile the crate, and not reuse another route's output.
compile() {
  local start=$SECONDS
  quietly cargo clean --profile $profile --package metaharness --manifest-path "$sources/$name/Cargo.toml"
  quietly "${@:2}"
  grep -q 'Compiling metaharness' "$scratch/log" || fail "$1: nothing was compiled"
  echo "$1: built in $((SECONDS - start)) s; crates compiled: $(grep -c 'Compiling ' "$scratch/log")"
}

# check_package FILE: a package of sources is small, has its licences, and holds nothing that git ignores.
check_package() {
  local size names
  size=$(wc -c <"$1") names=$(tar -tzf "$1")
  [ "$size" -le $largest_package ] || fail "$1 has $size bytes"
  [ "$(grep -cE '^[^/]+/LICENSE-(MIT|APACHE)$' <<<"$names")" = 2 ] || fail "$1 lacks a licence"
  ! grep litter <<<"$names" || fail "$1 holds files that git ignores"
  echo "$(basename "$1"): $((size / 1024)) KiB"
}

executables() {
  (cd "$1" && find . -type f -perm -u+x | sort)
}

# check_program ROUTE
check_program() {
  local program=$scratch/$1/bin/metaharness expected unpacked
  [ "$("$program" --version)" = "metaharness $version" ] || fail "$1: the wrong version"
  for expected in "$scratch"/examples/*/; do
    unpacked=$scratch/$1/examples/$(basename "$expected")
    quietly "$program" init --example "$(basename "$expected")" "$unpacked"
    diff -r "$expected" "$unpacked" || fail "$1: $unpacked has other files"
    diff <(executables "$expected") <(executables "$unpacked") || fail "$1: $unpacked has other modes"
  done
  cd "$scratch/$1/examples/router"
  "$program" optimize --json >summary.json 2>"$scratch/log" || fail "$1: optimize failed: $(cat "$scratch/log")"
  python3 - "$1" <<'PYTHON'
import json, sys
verdict = json.load(open("summary.json"))["verdict"]
if (verdict["status"], verdict["on"]) != ("improved", "test") or verdict["delta"] < 0.4:
    sys.exit(f"{sys.argv[1]}: no held-out gain: {verdict}")
print(f"{sys.argv[1]}: improved on test, {verdict['baseline']:.3f} to {verdict['best']:.3f}")
PYTHON
}

# A new repository of the working tree, so that uncommitted edits are tested too.
mkdir -p "$sources/$name"
cd "$root"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - |
  tar -x -C "$sources/$name"
cd "$sources/$name"
git init --quiet
git add --all --force
git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit --quiet --no-verify -m Test
cp -RL baselines "$scratch/examples"
rm -r "$scratch/examples/router/quickstart"
# What git ignores in a used checkout must reach neither a package nor the program.
for folder in router/runs harnesses/.venv coding-tool/baseline/local; do
  mkdir "baselines/$folder"
  touch "baselines/$folder/litter"
done
version=$(cargo pkgid | sed 's/.*[#@]//')

quietly cargo package --locked --no-verify
crate=$CARGO_TARGET_DIR/package/metaharness-$version.crate
check_package "$crate"
quietly "$tools/bin/maturin" sdist --out "$sources"
sdist=$sources/metaharness_cli-$version.tar.gz
check_package "$sdist"

compile wheel "$tools/bin/maturin" build --profile $profile --out "$sources"
cd "$scratch"
python3 -m venv wheel
quietly wheel/bin/pip install --no-index "$sources/metaharness_cli-$version"-py3-none-*.whl

compile git cargo install --profile $profile --locked --git "file://$sources/$name" --root git

tar -xzf "$crate" -C "$sources"
compile crate cargo install --profile $profile --locked --path "$sources/metaharness-$version" --root crate

routes=(git crate wheel)
if [ $# -gt 0 ]; then
  python3 -m venv sdist
  compile sdist env MATURIN_PEP517_ARGS="--profile $profile" sdist/bin/pip install --verbose --no-cache-dir "$sdist"
  routes+=(sdist)
else
  echo "SKIPPED installing the sdist: it runs only with --full or --release"
fi

clean_up
for route in "${routes[@]}"; do
  check_program "$route"
done
echo "These routes work: ${routes[*]} ($SECONDS s)."
