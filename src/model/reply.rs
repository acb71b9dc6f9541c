//! Reads errors, usage, text and tool calls from a provider's reply, whole or event by event.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::usage::{Counts, Usage};
use crate::config::Api;
use crate::input::as_text;

/// A tool call, with its arguments as JSON text.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub name: String,
    pub arguments: String,
}

/// What a reply said, in one form for all APIs.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub tool_calls: Vec<ToolCall>,
    pub stop_reason: Option<String>,
    /// An error that came with status 200.
    #[serde(skip)]
    pub error: Option<Value>,
    /// Whether a stream came to its proper end.
    #[serde(skip)]
    pub is_complete: bool,
    /// Whether the model has said anything, or has said that it is done.
    #[serde(skip)]
    pub has_answer: bool,
    #[serde(skip)]
    pub counts: Counts,
    /// The length of the output that is paid for but not kept here: thinking, and further choices.
    #[serde(skip)]
    other_bytes: usize,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Whether a field holds something. Servers write the lack of an error in all of these ways.
fn is_set(value: &Value) -> bool {
    !(value.is_null() || value == false || value == "" || value.as_object().is_some_and(Map::is_empty))
}

fn is_answer(choice: &Value) -> bool {
    let message = choice.get("delta").unwrap_or(&choice["message"]);
    [
        &message["content"],
        &message["refusal"],
        &message["tool_calls"],
        &choice["text"],
        &choice["finish_reason"],
    ]
    .into_iter()
    .any(is_set)
}

impl Reply {
    /// Takes a whole reply, or one event of a stream.
    pub fn read(&mut self, api: Api, value: &Value) {
        let kind = value["type"].as_str().unwrap_or_default();
        if is_set(&value["error"]) {
            self.error = Some(value["error"].clone());
        } else if kind == "error" || value["object"] == "error" {
            self.error = Some(value.clone());
        }
        // A server that answers in another API's form has still answered.
        self.has_answer |= items(&value["choices"]).any(is_answer)
            || ["output", "content"].iter().any(|key| items(&value[key]).next().is_some())
            || is_set(&value["output_text"]);
        match (api, kind) {
            (Api::Chat, _) => self.read_choices(value),
            (Api::Responses, "response.completed" | "response.incomplete" | "response.failed") => {
                self.text.clear();
                self.read(api, &value["response"]);
                if self.stop_reason.is_none() {
                    self.stop(&kind.trim_start_matches("response.").into());
                }
            }
            (Api::Responses, "response.output_text.delta") => self.text += &as_text(&value["delta"]),
            (Api::Responses, _) => {
                for item in items(&value["output"]) {
                    self.read_block(item);
                    for part in items(&item["content"]) {
                        self.read_block(part);
                    }
                }
                self.stop(value["incomplete_details"].get("reason").unwrap_or(&value["status"]));
            }
            (Api::Messages, "message_start") => self.counts.read(api, &value["message"]["usage"]),
            (Api::Messages, "content_block_start") => self.read_block(&value["content_block"]),
            (Api::Messages, "content_block_delta") => {
                self.text += &as_text(&value["delta"]["text"]);
                self.other_bytes += as_text(&value["delta"]["thinking"]).len();
                self.add_arguments(&value["delta"]["partial_json"]);
            }
            (Api::Messages, "message_stop") => self.is_complete = true,
            (Api::Messages, _) => {
                for block in items(&value["content"]) {
                    self.read_block(block);
                }
                self.stop(&value.get("delta").unwrap_or(value)["stop_reason"]);
            }
        }
        self.counts.read(api, &value["usage"]);
        self.has_answer |= !self.text.is_empty() || !self.tool_calls.is_empty();
    }

    fn read_choices(&mut self, value: &Value) {
        for choice in items(&value["choices"]) {
            let message = choice.get("delta").unwrap_or(&choice["message"]);
            self.other_bytes +=
                as_text(message.get("reasoning_content").unwrap_or(&message["reasoning"])).len();
            if choice["index"].as_u64().is_some_and(|index| index > 0) {
                self.other_bytes += as_text(&message["content"]).len();
                continue;
            }
            match message["content"].as_array() {
                Some(parts) => self.text.extend(parts.iter().filter_map(|part| part["text"].as_str())),
                None => self.text += &as_text(&message["content"]),
            }
            // An empty text for which tokens were counted is an answer, even without a `finish_reason`.
            self.has_answer |= choice["message"]["content"].is_string()
                && value["usage"]["completion_tokens"].as_u64() > Some(0);
            for function in items(&message["tool_calls"]).map(|call| &call["function"]) {
                if let Some(name) = function["name"].as_str().filter(|name| !name.is_empty()) {
                    self.tool_calls.push(ToolCall { name: name.into(), arguments: String::new() });
                }
                self.add_arguments(&function["arguments"]);
            }
            if is_set(&choice["error"]) {
                self.error = Some(choice["error"].clone());
            }
            self.stop(&choice["finish_reason"]);
        }
    }

    fn read_block(&mut self, block: &Value) {
        match block["type"].as_str() {
            Some("text" | "output_text") => self.text += &as_text(&block["text"]),
            Some("thinking") => self.other_bytes += as_text(&block["thinking"]).len(),
            Some("tool_use" | "function_call") => {
                let arguments = as_text(block.get("input").unwrap_or(&block["arguments"])).into_owned();
                self.tool_calls.push(ToolCall { name: as_text(&block["name"]).into_owned(), arguments });
            }
            _ => {}
        }
    }

    fn add_arguments(&mut self, part: &Value) {
        if let Some(call) = self.tool_calls.last_mut().filter(|_| !as_text(part).is_empty()) {
            // The Messages API starts a streamed tool call with an empty object as its arguments.
            if call.arguments == "{}" {
                call.arguments.clear();
            }
            call.arguments += &as_text(part);
        }
    }

    fn stop(&mut self, reason: &Value) {
        let Some(reason) = reason.as_str().filter(|it| !["", "queued", "in_progress"].contains(it)) else {
            return;
        };
        self.stop_reason = Some(reason.to_owned());
        self.is_complete = true;
        self.has_answer = true;
        if ["error", "network_error", "failed", "cancelled", "abort", "insufficient_system_resource"]
            .contains(&reason)
        {
            self.error.get_or_insert_with(|| json!({"message": format!("the reply ended with `{reason}`")}));
        }
    }

    /// The usage, and whether part of it had to be estimated.
    pub fn usage(&self, request_bytes: usize) -> (Usage, bool) {
        let arguments: usize = self.tool_calls.iter().map(|call| call.arguments.len()).sum();
        self.counts.usage(request_bytes, self.text.len() + arguments + self.other_bytes, self.is_complete)
    }

    /// Whether the output limit was reached before there was any text or tool call.
    pub fn is_used_up(&self) -> bool {
        self.is_cut_short() && self.text.trim().is_empty() && self.tool_calls.is_empty()
    }

    /// Whether the output limit cut the text short.
    pub fn is_cut_short(&self) -> bool {
        matches!(
            self.stop_reason.as_deref(),
            Some(
                "length"
                    | "max_tokens"
                    | "max_output_tokens"
                    | "model_length"
                    | "model_context_window_exceeded"
            )
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Prices;

    fn read(api: Api, events: Value) -> Reply {
        let mut reply = Reply::default();
        for event in items(&events) {
            reply.read(api, event);
        }
        reply
    }

    #[test]
    fn a_messages_stream_gives_running_totals_and_counts_cache_tokens_as_input() {
        let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 40, "output_tokens": 1});
        let reply = read(
            Api::Messages,
            json!([
                {"type": "message_start", "message": {"usage": usage}},
                {"type": "content_block_start", "content_block": {"type": "tool_use", "name": "f", "input": {}}},
                {"type": "content_block_delta", "delta": {"partial_json": "{\"a\":"}},
                {"type": "content_block_delta", "delta": {"partial_json": "1}"}},
                {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}},
            ]),
        );
        assert_eq!(reply.tool_calls, [ToolCall { name: "f".into(), arguments: "{\"a\":1}".into() }]);
        let (usage, estimated) = reply.usage(0);
        assert_eq!((usage.input_tokens, usage.output_tokens, estimated), (150, 7, false));
        // 10 + 40 × 1.25 + 100 × 0.1 + 7 × 2
        assert_eq!(
            usage.cost(&Prices { input: 1e6, cached_input: Some(1e5), cache_write: None, output: 2e6 }),
            84.0
        );
    }

    #[test]
    fn an_empty_answer_is_a_reply_and_an_empty_shell_is_not() {
        for (api, value, is_reply) in [
            (Api::Chat, json!({"choices": [{"message": {"content": ""}, "finish_reason": "stop"}]}), true),
            (Api::Chat, json!({"choices": [{"finish_reason": "content_filter"}], "error": ""}), true),
            (
                Api::Chat,
                json!({"choices": [{"message": {"content": ""}}], "usage": {"completion_tokens": 1}}),
                true,
            ),
            (
                Api::Chat,
                json!({"choices": [{"message": {"content": ""}}], "usage": {"completion_tokens": 0}}),
                false,
            ),
            (Api::Messages, json!({"content": [], "stop_reason": "refusal"}), true),
            (Api::Responses, json!({"type": "response.completed", "response": {}}), true),
            (Api::Chat, json!({"choices": [], "usage": {"prompt_tokens": 9}}), false),
            (Api::Chat, json!({"choices": [{"message": {"role": "assistant", "content": null}}]}), false),
            (
                Api::Chat,
                json!({"choices": [{"message": {"content": "ha"}, "finish_reason": "error"}]}),
                false,
            ),
            (Api::Messages, json!({"type": "message", "content": [], "stop_reason": null}), false),
            (Api::Responses, json!({"status": "queued", "output": []}), false),
            (Api::Responses, json!({"status": "failed", "error": null}), false),
        ] {
            let reply = read(api, json!([value]));
            assert_eq!(reply.has_answer && reply.error.is_none(), is_reply, "{value}");
        }
    }

    #[test]
    fn a_reply_without_usage_is_estimated_and_says_so() {
        let reply = read(
            Api::Chat,
            json!([{"choices": [{"message": {"content": "12345678"}, "finish_reason": "length"}]}]),
        );
        assert_eq!(reply.usage(40), (Usage { input_tokens: 10, output_tokens: 2, ..Usage::default() }, true));
        assert!(reply.is_cut_short());
    }
}
