# Bash reads this file before a command line that has a pipe. Whenever a stage other than the last has failed, it
# appends the statuses and the latest commands, newest first, to this same file. No exit status changes.
_mh_file=${BASH_SOURCE[0]} _mh_depth=0 _mh_stale=0 _mh_seen='' _mh_recent=()

# Takes the statuses of the last pipeline, and then `$_`, which keeps its value by being the last argument.
_mh_note() {
  local IFS=' '
  local statuses="${*:1:$#-1}"
  # A subshell does not inherit the trap that gives us a look at its last pipeline.
  if ((BASH_SUBSHELL != _mh_depth)); then
    _mh_depth=$BASH_SUBSHELL
    trap : EXIT
  fi
  # The same statuses are seen again before each stage of the next pipeline.
  if [[ $statuses == "$_mh_seen" ]] && ((_mh_stale > 0)); then
    _mh_stale=$((_mh_stale - 1))
  elif [[ $statuses == *[1-9]*' '* ]]; then
    _mh_stale=$(($# - 2))
    printf '%s\0' "$statuses" ${_mh_recent[@]+"${_mh_recent[@]}"} '' >>"$_mh_file" || :
  fi
  _mh_seen=$statuses
  _mh_recent=("$BASH_COMMAND" ${_mh_recent[@]+"${_mh_recent[@]:0:15}"})
}

set -T
trap : EXIT
trap '{ _mh_note "${PIPESTATUS[@]}" "$_"; } 2>/dev/null' DEBUG
