# shellcheck shell=bash
# post URL KEY BODY: sets `reply`, and succeeds on status 200. Bash starts far faster than Python or curl.
post() {
  local address=${1#http://} host
  host=${address%%/*}
  exec 3<>"/dev/tcp/${host%:*}/${host#*:}" || return
  printf 'POST /%s HTTP/1.0\r\nAuthorization: Bearer %s\r\nContent-Length: %s\r\n\r\n%s' \
    "${address#*/}" "$2" "${#3}" "$3" >&3
  IFS= read -r -d '' reply <&3
  exec 3<&-
  [[ $reply == HTTP/1.?\ 200* ]]
}

# act ROLE WORD...: the mock decides what this program does now, and answers with that as shell code.
act() {
  post "$MOCK/act" none "\"$*\"" || exit 75
  eval "${reply#*$'\r\n\r\n'}"
}
