# shellcheck shell=bash
# Sourced by the test scripts. Sets `root`, `binary` and `cache` from these variables:
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where tools are installed (default: ~/.cache/metaharness-tests)
#   METAHARNESS_TEST_TEMP   the temporary folder of `isolated` (default: /tmp); Ray's sockets allow it 20 characters
#   CI                      if `true`, `isolated` fails unless metaharness gets its sandbox there
# A script that tests no built binary sets `needs_binary=no` first.

fail() {
  echo "$(basename "$0" .sh): $*" >&2
  exit 1
}

root=$(cd "$(dirname "$0")/.." && pwd)
binary=${METAHARNESS:-$root/target/debug/metaharness}
[ -x "$binary" ] || [ "${needs_binary:-}" = no ] || fail "$binary is missing: run cargo build, or set METAHARNESS"
binary=$(realpath -m "$binary")
cache=$(realpath -m "${METAHARNESS_TEST_CACHE:-$HOME/.cache/metaharness-tests}")
PATH=$PATH:/usr/sbin:/sbin

# need PROGRAM...
need() {
  for tool in "$@"; do
    command -v "$tool" >/dev/null || fail "$tool is missing: install it; .ci/run names the packages"
  done
}

# In an installer's subshell: ends it if FOLDER is ready. Suites run side by side, so it waits for its turn first.
unless_installed() {
  need flock
  mkdir -p "$cache"
  exec 9>"$1.lock"
  flock 9
  [ ! -e "$1/installed" ] || exit 0
}

# Installs uv, once, and sets `uv` to a folder that holds nothing else.
install_uv() {
  local version=0.12.21
  local folder=$cache/uv$version
  (
    unless_installed "$folder"
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check --target "$folder/uv" "uv==$version"
    touch "$folder/installed"
  )
  uv=$folder/uv/bin
}

# install_python FOLDER UV_ARGUMENT...: makes a virtual environment, once. uv does it in half of pip's time.
install_python() (
  need python3
  install_uv
  unless_installed "$1"
  python3 -m venv --clear --without-pip "$1"
  # A sandboxed Python cannot write its own bytecode.
  "$uv/uv" pip install --quiet --compile-bytecode --python "$1/bin/python" "${@:2}"
  touch "$1/installed"
)

# collect_garbage_rarely FOLDER: for a virtual environment that no benchmark times. Model SDKs, Inspect and Harbor
# otherwise spend a third of each start and exit in the garbage collector.
collect_garbage_rarely() {
  local packages=("$1"/lib/python*/site-packages)
  echo 'import atexit, gc; gc.set_threshold(1_000_000); atexit.register(gc.freeze)' >"${packages[0]}/rare_gc.pth"
}

# install_node FOLDER PACKAGE...: installs npm packages, once.
install_node() (
  need node npm
  unless_installed "$1"
  mkdir -p "$1"
  npm install --prefix "$1" --no-audit --no-fund --loglevel=error "${@:2}"
  touch "$1/installed"
)

# install_conda FOLDER MICROMAMBA_ARGUMENT...: installs programs from conda-forge, once.
install_conda() (
  unless_installed "$1"
  need micromamba
  rm -rf "$1"
  micromamba create --quiet --yes --prefix "$1" --channel conda-forge "${@:2}"
  touch "$1/installed"
)

# Installs conda-forge's Python, and sets `conda_python` to a folder that holds it without conda's other programs.
install_conda_python() {
  local folder=$cache/conda-python3.11
  install_conda "$folder" python=3.11
  (
    unless_installed "$folder/venv"
    # The package holds little bytecode, and a sandboxed Python cannot write its own.
    "$folder/bin/python3" -m compileall -q -j 0 -x '/(site-packages|tests?|idlelib)/' "$folder/lib/python3.11"
    "$folder/bin/python3" -m venv --clear "$folder/venv"
    touch "$folder/venv/installed"
  )
  conda_python=$folder/venv/bin
}

# Installs Go. Sets `go` to the folder of its programs, and `go_variables` to the settings that the tests run it with.
install_go() {
  local version=1.26.3
  install_conda "$cache/go$version" "go-nocgo=$version"
  go=$cache/go$version/bin
  # The standard library is compiled from cold, which is quicker with no optimization.
  go_variables=("GOFLAGS='-gcflags=all=-N -l -dwarf=false'" GOPROXY=off GOTOOLCHAIN=local CGO_ENABLED=0)
}

# install_agent_clis [newest]: installs the four agent CLIs, and sets `agent_clis` to the folders that their path needs.
# They get a Node.js of their own, since they need a newer one than most systems have.
install_agent_clis() {
  local pins=(
    @openai/codex@0.177.3
    @google/gemini-cli@0.72.0
    @earendil-works/pi-coding-agent@1.11.0
    @anthropic-ai/claude-code@2.1.358
  )
  local node=$cache/node22 folder=$cache/agents packages=() pin version
  install_conda "$node" nodejs=22
  for pin in "${pins[@]}"; do
    version=${pin##*@}
    if [ "${1:-}" = newest ]; then
      version=$(PATH=$node/bin:$PATH npm view "${pin%@*}" version)
    fi
    packages+=("${pin%@*}@$version")
    folder+=-$version
  done
  echo "Agent CLIs: ${packages[*]}" >&2
  PATH=$node/bin:$PATH install_node "$folder" "${packages[@]}"
  agent_clis=$folder/node_modules/.bin:$node/bin
}

# Installs the harnesses' packages, and sets `venv` to their folder.
install_harness_packages() {
  local requirements=$root/baselines/harnesses/requirements.txt
  venv=$cache/harnesses-$({ python3 -VV; cat "$requirements"; } | sha256sum | cut -c1-12)
  install_python "$venv" --requirement "$requirements"
  collect_garbage_rarely "$venv"
}

# isolated FOLDERS [NAME=VALUE...] COMMAND: runs it with only loopback, a throw-away home and a bare
# environment. FOLDERS come first on its path.
isolated() {
  need unshare ip git python3
  # Version managers' shims need the real home, so the program behind them goes on the path.
  local path
  path=$1:$(dirname "$(python3 -c 'import sys; print(sys.executable)')"):/usr/local/bin:/usr/bin:/bin
  # Bringing loopback up takes root in the namespace. An ordinary user then becomes that user again.
  local enter=(unshare --net) become=()
  if ! "${enter[@]}" true 2>/dev/null; then
    enter=(unshare --user --map-root-user --net)
    become=(unshare --user --map-user="$(id -u)" --map-group="$(id -g)")
    "${enter[@]}" true || fail "cannot make a network namespace: allow user namespaces, or run as root"
  fi
  home=$(mktemp -d)
  trap 'rm -rf "$home"' EXIT
  enter+=(sh -c 'ip link set lo up && exec "$@"' sh "${become[@]}")
  enter+=(env -i HOME="$home" PATH="$path" LANG=C.UTF-8 METAHARNESS="$binary")
  enter+=(TMPDIR="$(realpath -e "${METAHARNESS_TEST_TEMP:-/tmp}")")
  # Checked here, since CI does not reach the tests, and most of them would pass without a sandbox.
  if [ "${CI:-}" = true ]; then
    require_sandbox "${enter[@]}"
  fi
  "${enter[@]}" "${@:2}"
}

# require_sandbox [PREFIX...]: fails unless metaharness gets its sandbox when these words start it.
require_sandbox() (
  project=$(mktemp -d)
  trap 'rm -rf "$project"' EXIT
  cd "$project" || exit
  mkdir baseline
  touch baseline/file
  echo '{"objective": "None.", "sandbox": "require"}' >metaharness.json
  echo '[{"id": "t", "type": "command", "command": "true"}]' >tasks.json
  said=$("$@" "$binary" optimize --budget 0 2>&1) || fail "under CI=true the tests need a sandbox: $said"
)
