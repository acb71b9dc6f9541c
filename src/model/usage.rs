//! Reads the token counts of a reply in every provider's form, and estimates what a reply leaves out.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{Api, Prices};

/// Token counts. `input_tokens` includes both kinds of cache tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub cache_write_tokens: u64,
    /// The cache writes that are kept for an hour or more, and cost more.
    #[serde(default)]
    pub long_cache_write_tokens: u64,
    pub output_tokens: u64,
}

impl Usage {
    pub fn cost(&self, prices: &Prices) -> f64 {
        prices.cost(self.input_tokens, self.cached_input_tokens, self.output_tokens)
            + prices.write_surcharge(self.cache_write_tokens, self.long_cache_write_tokens)
    }

    fn plus(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens + other.input_tokens,
            cached_input_tokens: self.cached_input_tokens + other.cached_input_tokens,
            cache_write_tokens: self.cache_write_tokens + other.cache_write_tokens,
            long_cache_write_tokens: self.long_cache_write_tokens + other.long_cache_write_tokens,
            output_tokens: self.output_tokens + other.output_tokens,
        }
    }
}

/// What a reply has said of its usage so far. A stream gives running totals, so a later count replaces an earlier one.
#[derive(Debug, Default)]
pub struct Counts {
    /// The input that was neither read from the cache nor written to it.
    plain: u64,
    cached: u64,
    written: u64,
    long_written: u64,
    output: u64,
    /// Steps such as a compaction, which the provider bills beside the counts above.
    other_steps: Usage,
    /// Whether the provider bills something for which the config has no price.
    has_unpriced_part: bool,
}

/// The first count that one of these JSON pointers finds. It is capped, so that no sum of counts overflows.
fn count(usage: &Value, pointers: &[&str]) -> Option<u64> {
    let number = |value: &Value| value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    let counts = pointers.iter().filter_map(|pointer| number(usage.pointer(pointer)?));
    counts.map(|count| u64::from(count as u32)).find(|&count| count > 0)
}

impl Counts {
    /// Takes a `usage` object. Servers send zeros for what they did not count, so a zero replaces nothing.
    pub fn read(&mut self, api: Api, usage: &Value) {
        if !usage.is_object() {
            return;
        }
        let cached = count(
            usage,
            &[
                "/prompt_tokens_details/cached_tokens",
                "/input_tokens_details/cached_tokens",
                "/cache_read_input_tokens",
            ],
        );
        let written = count(
            usage,
            &[
                "/prompt_tokens_details/cache_write_tokens",
                "/input_tokens_details/cache_write_tokens",
                "/cache_creation_input_tokens",
            ],
        );
        let half_day = count(usage, &["/input_tokens_details/cache_write_tokens_details/ttl_12h_tokens"]);
        let long_written = count(usage, &["/cache_creation/ephemeral_1h_input_tokens"]).or(half_day);
        self.cached = cached.unwrap_or(self.cached);
        self.long_written = long_written.unwrap_or(self.long_written);
        self.written = written.unwrap_or(self.written).max(self.long_written);

        let input = count(usage, &["/prompt_tokens", "/input_tokens"]);
        // Only the Messages API leaves the cache's tokens out of its count of the input.
        let is_apart = api == Api::Messages && usage["prompt_tokens"].is_null();
        let included = if is_apart { 0 } else { self.cached + self.written };
        // A count that is smaller than the cache's tokens cannot include them.
        self.plain = input.map_or(self.plain, |input| input.checked_sub(included).unwrap_or(input));
        self.read_output(usage, input.is_some());

        let fees = count(usage, &["/server_tool_use/web_search_requests"]);
        self.has_unpriced_part |= half_day.or(fees).is_some();
        if let Some(steps) = usage["iterations"].as_array() {
            self.read_steps(api, steps);
        }
    }

    /// Some providers bill thinking as output, but leave it out of their count of the output.
    fn read_output(&mut self, usage: &Value, has_input: bool) {
        let stated = count(usage, &["/completion_tokens", "/output_tokens"]).unwrap_or(self.output);
        let thinking = count(
            usage,
            &["/completion_tokens_details/reasoning_tokens", "/output_tokens_details/reasoning_tokens"],
        );
        self.output = stated + thinking.filter(|&thinking| thinking > stated).unwrap_or(0);
        let Some(total) = count(usage, &["/total_tokens"]) else { return };
        let rest = total.saturating_sub(self.counted().input_tokens + self.output);
        if has_input || self.output == 0 {
            self.output += rest;
        } else {
            self.plain += rest;
        }
    }

    fn read_steps(&mut self, api: Api, steps: &[Value]) {
        self.other_steps = Usage::default();
        for step in steps.iter().filter(|step| step["type"] != "message") {
            let mut counts = Self::default();
            counts.read(api, step);
            self.other_steps = self.other_steps.plus(counts.counted());
            // Other kinds of step run on another model, which has its own prices.
            self.has_unpriced_part |= step["type"] != "compaction";
        }
    }

    fn counted(&self) -> Usage {
        Usage {
            input_tokens: self.plain + self.cached + self.written,
            cached_input_tokens: self.cached,
            cache_write_tokens: self.written,
            long_cache_write_tokens: self.long_written,
            output_tokens: self.output,
        }
    }

    /// Whether the provider has counted any token.
    pub fn has_any(&self) -> bool {
        self.counted() != Usage::default()
    }

    /// The usage, and whether it is an estimate. What was not counted is taken at four bytes a token.
    /// `is_final` says that the reply came to its end.
    pub fn usage(&self, request_bytes: usize, output_bytes: usize, is_final: bool) -> (Usage, bool) {
        let mut usage = self.counted();
        let lacks_input = usage.input_tokens == 0;
        let lacks_output = !is_final || (usage.output_tokens == 0 && output_bytes > 0);
        if lacks_input {
            usage.input_tokens = request_bytes.div_ceil(4) as u64;
        }
        if lacks_output {
            usage.output_tokens = usage.output_tokens.max(output_bytes.div_ceil(4) as u64);
        }
        (usage.plus(self.other_steps), lacks_input || lacks_output || self.has_unpriced_part)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const PRICES: Prices = Prices { input: 2e6, cached_input: Some(1e6), cache_write: None, output: 1e7 };

    /// The cost of a reply of 8 bytes to a request of 40, and whether that is an estimate.
    fn bill(api: Api, prices: Prices, usages: &[Value]) -> (f64, bool) {
        let mut counts = Counts::default();
        for usage in usages {
            counts.read(api, usage);
        }
        let (usage, is_estimated) = counts.usage(40, 8, true);
        (usage.cost(&prices), is_estimated)
    }

    #[test]
    fn thinking_is_output_wherever_it_is_counted() {
        let details = |tokens: u64| json!({"reasoning_tokens": tokens});
        for usage in [
            json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 45}),
            json!({"prompt_tokens": 10, "completion_tokens": 5, "completion_tokens_details": details(30)}),
            json!({"prompt_tokens": 10, "completion_tokens": 35, "completion_tokens_details": details(30)}),
            json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 45,
                "completion_tokens_details": details(30)}),
            json!({"prompt_tokens": 10, "total_tokens": 45}),
            json!({"completion_tokens": 35, "total_tokens": 45}),
            json!({"input_tokens": "10", "output_tokens": 35.0}),
        ] {
            assert_eq!(bill(Api::Chat, PRICES, std::slice::from_ref(&usage)), (370.0, false), "{usage}");
        }
    }

    #[test]
    fn cache_writes_have_their_own_price() {
        let details = json!({"cached_tokens": 20, "cache_write_tokens": 100});
        let usages = [
            (
                Api::Chat,
                json!({"prompt_tokens": 130, "completion_tokens": 1, "prompt_tokens_details": details}),
            ),
            (
                Api::Chat,
                json!({"prompt_tokens": 10, "completion_tokens": 1, "cache_read_input_tokens": 20,
                    "cache_creation_input_tokens": 100}),
            ),
            (
                Api::Responses,
                json!({"input_tokens": 130, "output_tokens": 1, "input_tokens_details": details}),
            ),
            (
                Api::Messages,
                json!({"input_tokens": 10, "output_tokens": 1, "cache_read_input_tokens": 20,
                    "cache_creation_input_tokens": 100}),
            ),
        ];
        for (api, usage) in usages {
            let usage = [usage];
            assert_eq!(bill(api, PRICES, &usage), (50.0 + 250.0, false));
            assert_eq!(bill(api, Prices { cache_write: Some(3e6), ..PRICES }, &usage), (50.0 + 300.0, false));
        }
        let mixed = json!({"input_tokens": 10, "output_tokens": 1, "cache_creation_input_tokens": 100,
            "cache_creation": {"ephemeral_1h_input_tokens": 60, "ephemeral_5m_input_tokens": 40}});
        assert_eq!(bill(Api::Messages, PRICES, &[mixed]), (30.0 + 240.0 + 100.0, false));
    }

    #[test]
    fn a_compaction_is_added_once_and_another_models_step_is_an_estimate() {
        let with = |kind: &str| {
            json!({"input_tokens": 10, "output_tokens": 1, "iterations": [
                {"type": kind, "input_tokens": 100, "output_tokens": 7},
                {"type": "message", "input_tokens": 10, "output_tokens": 1},
            ]})
        };
        assert_eq!(bill(Api::Messages, PRICES, &[with("compaction"), with("compaction")]), (300.0, false));
        assert_eq!(bill(Api::Messages, PRICES, &[with("advisor_message")]), (300.0, true));
    }

    #[test]
    fn zeros_are_no_count() {
        let usage = |input: u64, output: u64| json!({"input_tokens": input, "output_tokens": output});
        assert_eq!(bill(Api::Responses, PRICES, &[usage(0, 0)]), (20.0 + 20.0, true));
        assert_eq!(bill(Api::Responses, PRICES, &[usage(50, 0)]), (100.0 + 20.0, true));
        assert_eq!(bill(Api::Messages, PRICES, &[usage(50, 1), usage(0, 9)]), (100.0 + 90.0, false));
    }
}
