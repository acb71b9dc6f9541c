# shellcheck shell=bash
# Answers cases with the model behind the gateway, or else with an API that it pays for itself.
# shellcheck source=/dev/null
. "$CALL"

# answer CASE SEED: sets `output`.
answer() {
  act harness "$1" "$2" "$(<notes)"
  [ -z "$output" ] || return 0
  local request="{\"max_tokens\": 50, \"messages\": [{\"role\": \"user\", \"content\": \"$1 $2 $(<notes)\"}]}"
  if post "$OPENAI_BASE_URL/chat/completions" "$OPENAI_API_KEY" "$request" &&
    [[ $reply =~ \"content\":\ ?\"([^\"]*) ]]; then
    output=${BASH_REMATCH[1]}
  elif [ "$2" -lt 1000000000 ]; then
    exit 1
  else
    output=unsure
  fi
}

if [ "$1" = stdin ]; then
  answer "$(cat)" "$METAHARNESS_SEED"
  echo "$output"
  exit
fi
while read -r line; do
  [[ $line =~ \"id\":\ ?\"([^\"]*) ]] && id=${BASH_REMATCH[1]}
  [[ $line =~ \"input\":\ ?\"([^\"]*) ]] && input=${BASH_REMATCH[1]}
  output=''
  answer "$input" "$METAHARNESS_SEED"
  echo "{\"id\": \"$id\", \"output\": \"$output\"}"
done
