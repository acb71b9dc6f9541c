//! Reads usage, text and tool calls from a provider's reply, whole or event by event.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{Api, Prices};
use crate::input::as_text;

/// What Anthropic adds to the input price for tokens written to its cache.
const CACHE_WRITE_SURCHARGE: f64 = 0.25;

/// Token counts. `input_tokens` includes both kinds of cache tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
}

impl Usage {
    pub fn cost(&self, prices: &Prices) -> f64 {
        prices.cost(self.input_tokens, self.cached_input_tokens, self.output_tokens)
            + self.cache_write_tokens as f64 * prices.input * CACHE_WRITE_SURCHARGE / 1e6
    }
}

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
    /// The tokens of uncached input, cache reads, cache writes and output. A stream gives running totals, so a later
    /// count replaces an earlier one.
    #[serde(skip)]
    counts: [Option<u64>; 4],
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Reply {
    /// Takes a whole reply, or one event of a stream.
    pub fn read(&mut self, api: Api, value: &Value) {
        let kind = value["type"].as_str().unwrap_or_default();
        if !value["error"].is_null() || kind == "error" {
            self.error = Some(value.get("error").unwrap_or(value).clone());
        }
        match (api, kind) {
            (Api::Chat, _) => self.read_choices(value),
            (Api::Responses, "response.completed" | "response.incomplete" | "response.failed") => {
                self.text.clear();
                self.read(api, &value["response"]);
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
            (Api::Messages, "message_start") => self.count(api, &value["message"]["usage"]),
            (Api::Messages, "content_block_start") => self.read_block(&value["content_block"]),
            (Api::Messages, "content_block_delta") => {
                self.text += &as_text(&value["delta"]["text"]);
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
        self.count(api, &value["usage"]);
    }

    fn read_choices(&mut self, value: &Value) {
        for choice in items(&value["choices"]).filter(|choice| choice["index"].as_u64().unwrap_or(0) == 0) {
            let message = choice.get("delta").unwrap_or(&choice["message"]);
            self.text += &as_text(&message["content"]);
            for function in items(&message["tool_calls"]).map(|call| &call["function"]) {
                if let Some(name) = function["name"].as_str().filter(|name| !name.is_empty()) {
                    self.tool_calls.push(ToolCall { name: name.into(), arguments: String::new() });
                }
                self.add_arguments(&function["arguments"]);
            }
            self.stop(&choice["finish_reason"]);
        }
    }

    fn read_block(&mut self, block: &Value) {
        match block["type"].as_str() {
            Some("text" | "output_text") => self.text += &as_text(&block["text"]),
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
        if let Some(reason) = reason.as_str() {
            self.stop_reason = Some(reason.to_owned());
            self.is_complete = true;
        }
    }

    fn count(&mut self, api: Api, usage: &Value) {
        let openai = |input: &str, details: &str, output: &str| {
            let cached = usage[details]["cached_tokens"].as_u64();
            let uncached = usage[input].as_u64().map(|input| input.saturating_sub(cached.unwrap_or(0)));
            [uncached, cached, None, usage[output].as_u64()]
        };
        let counts = match api {
            _ if usage.is_null() => return,
            Api::Chat => openai("prompt_tokens", "prompt_tokens_details", "completion_tokens"),
            Api::Responses => openai("input_tokens", "input_tokens_details", "output_tokens"),
            Api::Messages => {
                ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"]
                    .map(|key| usage[key].as_u64())
            }
        };
        for (known, count) in self.counts.iter_mut().zip(counts) {
            // The counts are capped, so that no sum of them overflows.
            *known = count.map(|count| count.min(u32::MAX.into())).or(*known);
        }
    }

    /// The usage, and whether part of it had to be estimated, at four bytes a token.
    pub fn usage(&self, request_bytes: usize) -> (Usage, bool) {
        let [input, cached, written, output] = self.counts;
        let output_bytes =
            self.text.len() + self.tool_calls.iter().map(|call| call.arguments.len()).sum::<usize>();
        let cached_input_tokens = cached.unwrap_or(0);
        let cache_write_tokens = written.unwrap_or(0);
        let uncached = input.unwrap_or(request_bytes.div_ceil(4) as u64);
        let estimate = output_bytes.div_ceil(4) as u64;
        let usage = Usage {
            input_tokens: uncached + cached_input_tokens + cache_write_tokens,
            cached_input_tokens,
            cache_write_tokens,
            output_tokens: output.filter(|_| self.is_complete).unwrap_or(estimate.max(output.unwrap_or(0))),
        };
        (usage, input.is_none() || output.is_none() || !self.is_complete)
    }

    /// Whether the output limit cut the text short.
    pub fn is_cut_short(&self) -> bool {
        matches!(self.stop_reason.as_deref(), Some("length" | "max_tokens" | "max_output_tokens"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
        assert_eq!(usage.cost(&Prices { input: 1e6, cached_input: Some(1e5), output: 2e6 }), 84.0);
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
