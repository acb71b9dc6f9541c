#!/usr/bin/env bash
# Installs the working tree by four routes: git, the crate, a wheel and the sdist. With the sources deleted, each
# program must unpack every example exactly, and take the router to a held-out gain. Where pip has installed it, the
# Python example must reach one too, and mypy must find the package's types.
#
# The crate is compiled once, unoptimized, from the sdist, which shows that the sdist holds all that the build needs.
# The other routes must hold every file of the sdist, byte for byte. Their installers then reuse its compiled output.
#
# Usage: scripts/test-install.sh [--release]
#   --release               builds what users get: each route compiles an optimized program by itself
#   METAHARNESS_TEST_CACHE  where maturin, mypy and the target folder go (default: ~/.cache/metaharness-tests)
set -euo pipefail
needs_binary=no
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"
need cargo cc git python3 tar

maturin=$(grep -o 'maturin==[0-9.]*' "$root/pyproject.toml")
tools=$cache/${maturin/==/-}
install_python "$tools" "$maturin"
mypy=$(grep '^mypy==' "$root/.ci/requirements.txt")
checker=$cache/${mypy/==/-}
install_python "$checker" "$mypy"

export CARGO_TARGET_DIR=$cache/install-target
export CARGO_INCREMENTAL=0
case ${1:-} in
  "") profile=dev ;;
  --release) profile=release ;;
  *) fail "unknown argument $1: give --release or nothing" ;;
esac
# The checkout has compiled the dependencies already.
if [ $profile = dev ] && [ -d "$root/target/debug" ] && [ ! -e "$CARGO_TARGET_DIR/debug" ]; then
  mkdir -p "$CARGO_TARGET_DIR/debug"
  cp -a "$root"/target/debug/{.fingerprint,build,deps} "$CARGO_TARGET_DIR/debug"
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
checkout=$sources/$name

quietly() {
  "$@" >"$scratch/log" 2>&1 || {
    cat "$scratch/log" >&2
    fail "failed: $*"
  }
}

# build ROUTE COMMAND...: runs a command, and says how much it compiled.
build() {
  local start=$SECONDS
  quietly "${@:2}"
  echo "$1: built in $((SECONDS - start)) s; crates compiled: $(grep -c 'Compiling ' "$scratch/log")"
}

# reuse ROUTE COMMAND...: runs a command that must not compile the crate again.
reuse() {
  build "$@"
  ! grep 'Compiling metaharness' "$scratch/log" || fail "$1: the crate was compiled again"
}

# compile ROUTE COMMAND...: runs a command that must compile the crate itself.
compile() {
  quietly cargo clean --profile $profile --package metaharness --manifest-path "$checkout/Cargo.toml"
  build "$@"
  grep -q 'Compiling metaharness' "$scratch/log" || fail "$1: nothing was compiled"
}

# add_litter FOLDER: what git ignores in a used checkout must reach neither a package nor the program.
add_litter() {
  for folder in router/runs harnesses/.venv coding-tool/baseline/local; do
    mkdir "$1/baselines/$folder"
    touch "$1/baselines/$folder/litter"
  done
}

# check_sources FOLDER: it holds every file of the sdist. Packing rewrites the manifest, which cargo reads anew.
check_sources() {
  local file
  while IFS= read -r -d '' file; do
    cmp "$unpacked_sdist/$file" "$1/$file" || fail "$1: $file is not as in the sdist"
  done < <(cd "$unpacked_sdist" && find . ! -type d ! -path ./PKG-INFO ! -path ./Cargo.toml -print0)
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

# check_module ROUTE: the package must find its own program, and not the one that comes first on the path.
check_module() {
  local python=$scratch/$1/bin/python folder=$scratch/$1/user
  cp -R "$scratch/user" "$folder"
  cd "$folder"
  quietly env -u PYTHONPATH PATH="$scratch/decoy:$PATH" "$python" example.py
  grep '^Verdict: improved on held-out cases' "$scratch/log" | sed "s/^/$1: from Python: /" ||
    fail "$1: the Python example has no held-out gain: $(cat "$scratch/log")"
  quietly env -u PYTHONPATH -u MYPYPATH "$checker/bin/mypy" --strict --cache-dir "$scratch/mypy" \
    --python-executable "$python" example.py typed_use.py
}

# A new repository of the working tree, so that uncommitted edits are tested too.
mkdir -p "$checkout"
cd "$root"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$checkout"
cd "$checkout"
git init --quiet
git add --all --force
git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit --quiet --no-verify -m Test
[ "$(git ls-files '*Cargo.toml')" = Cargo.toml ] || fail "cargo install --git would find a second package"
cp -RL baselines "$scratch/examples"
rm -r "$scratch/examples/router/quickstart"
mkdir "$scratch/user" "$scratch/decoy"
cp python/example.py tests/package/typed_use.py "$scratch/user"
ln -s "$(type -P false)" "$scratch/decoy/metaharness"
add_litter .
version=$(cargo pkgid | sed 's/.*[#@]//')

quietly cargo package --locked --no-verify
crate=$CARGO_TARGET_DIR/package/metaharness-$version.crate
check_package "$crate"
quietly "$tools/bin/maturin" sdist --out "$sources"
sdist=$sources/metaharness_cli-$version.tar.gz
check_package "$sdist"

tar -xzf "$sdist" -C "$sources"
unpacked_sdist=$sources/metaharness_cli-$version
tar -xzf "$crate" -C "$sources"
unpacked_crate=$sources/metaharness-$version
clone=$sources/clone
git clone --quiet "$checkout" "$clone"
for folder in "$checkout" "$unpacked_crate" "$clone"; do
  check_sources "$folder"
done

if [ $profile = release ]; then
  builder=compile
  sdist_source=$sdist
  git_source=(--git "file://$checkout")
else
  builder=reuse
  add_litter "$unpacked_sdist"
  sdist_source=$unpacked_sdist
  # With --git, cargo would take the same files for another crate, and compile them again.
  git_source=(--path "$clone")
fi

cd "$scratch"
python3 -m venv sdist
compile sdist env MATURIN_PEP517_ARGS="--profile $profile" sdist/bin/pip install --verbose --no-cache-dir "$sdist_source"
$builder wheel env -C "$checkout" "$tools/bin/maturin" build --profile $profile --out "$sources"
python3 -m venv wheel
quietly wheel/bin/pip install --no-index "$sources/metaharness_cli-$version"-py3-none-*.whl
$builder crate cargo install --profile $profile --locked --path "$unpacked_crate" --root crate
$builder git cargo install --profile $profile --locked "${git_source[@]}" --root git

clean_up
for route in sdist wheel crate git; do
  check_program $route
done
for route in sdist wheel; do
  check_module $route
done
echo "All four routes work ($SECONDS s). The git route was installed with ${git_source[0]}."
