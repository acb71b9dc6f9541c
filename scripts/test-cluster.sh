#!/usr/bin/env bash
# Runs tests/cluster/test_*.py: metaharness on a Ray head and two workers, which cannot see its files.
# Ray gets a network with nothing but loopback, a throw-away home and no telemetry.
#
# Usage: scripts/test-cluster.sh [unittest arguments, such as -k killed]
#        scripts/test-cluster.sh --bench    runs benches/cluster.py on such a cluster instead
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where Ray is installed (default: ~/.cache/metaharness-tests)
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

# Clusters often run conda's Python, which lacks some of the system calls that other builds have.
install_conda_python
ray=$cache/conda-ray-2.61.0
# The benchmark times Python as users have it, with the usual garbage collector.
[ "${1:-}" != --bench ] || ray+=-bench
PATH=$conda_python:$PATH install_python "$ray" 'ray[default]==2.61.0'
# A node finds its own address by looking up the route to a public DNS server, and workers have no
# setting against that. In this copy the lookup goes to the head.
services=$(echo "$ray"/lib/python*/site-packages/ray/_private/services.py)
lookup='return node_ip_address_from_perspective(address'
sed -i "s/$lookup)/$lookup or \"127.0.0.1:6379\")/" "$services"
grep -qF "$lookup or" "$services" || fail "$services has changed: point its route lookup at the head"
install_agent_clis

if [ "${1:-}" = --bench ]; then
  arguments=("$root/benches/cluster.py" "${@:2}")
else
  collect_garbage_rarely "$ray"
  arguments=(-m unittest discover --verbose --start-directory "$root/tests/cluster" "$@")
fi
isolated "$ray/bin:$agent_clis" PYTHONPATH="$root/scripts/lib:$root/tests/agents" "$ray/bin/python" -B "${arguments[@]}"
