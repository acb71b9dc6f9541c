# shellcheck shell=bash
# Sourced after common.sh by the scripts that run a real model. local_model.py serves what it installs.

ollama_version=0.24.0 hub_version=2.8.0

# install_model SIZE: installs Ollama and downloads SmolLM2-SIZE-Instruct, once. Sets `ollama` to the program and
# `store` to the model's folder.
# shellcheck disable=SC2034,SC2154
install_model() {
  install_conda "$cache/ollama-$ollama_version" "ollama=$ollama_version=cpu*"
  ollama=$cache/ollama-$ollama_version/bin/ollama
  store=$cache/smollm2-${1,,}-ollama-$ollama_version
  [ ! -e "$store/downloaded" ] || return 0
  local hub=$cache/hub$hub_version
  install_python "$hub" "huggingface_hub==$hub_version"
  HF_HUB_DISABLE_TELEMETRY=1 "$hub/bin/hf" download "HuggingFaceTB/SmolLM2-$1-Instruct" --local-dir "$store/weights" \
    config.json model.safetensors tokenizer.json tokenizer_config.json special_tokens_map.json
  touch "$store/downloaded"
}
