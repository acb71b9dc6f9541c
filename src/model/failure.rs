//! Reads a provider's errors: which ones pass, which ones need the user, and what the others say of their cause.

use axum::http::StatusCode;
use serde_json::Value;

use super::request::{FrozenRequest, LIMIT_KEYS};
use crate::config::ModelConfig;
use crate::input::as_text;
use crate::process::clip;

/// What providers say, under status 400 or 429, of an account that has no money.
const UNPAID: [&str; 2] = ["insufficient quota", "credit balance is too low"];
/// What providers say of an account that may spend no more.
const SPENT: [&str; 9] = [
    "usage limit",
    "spend limit",
    "spending limit",
    "key limit",
    "billing hard limit",
    "out of credit",
    "insufficient credit",
    "insufficient balance",
    "quota exceeded",
];
/// Words by which a refusal may be about the account, whatever else it says.
const OF_ACCOUNT: [&str; 10] = [
    "account",
    "organization",
    "workspace",
    "project",
    "api key",
    "region",
    "billing",
    "quota",
    "credit",
    "access",
];
const OF_LENGTH: [&str; 5] =
    ["context length", "context window", "context size", "prompt is too long", "request too large"];
const OF_CONTENT: [&str; 8] = [
    "content policy",
    "content filter",
    "content management policy",
    "content was flagged",
    "prompt was flagged",
    "input was flagged",
    "invalid prompt",
    "moderation",
];
const PASSING: [&str; 10] = [
    "overloaded",
    "server error",
    "api error",
    "internal",
    "rate limit",
    "timeout",
    "timed out",
    "unavailable",
    "disconnect",
    "upstream",
];

/// An error of the provider. The lists of words only save work or add caution: an error that matches none of them
/// is put to the test.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The HTTP status, which is 200 for an error inside a reply.
    pub status: StatusCode,
    /// The error as the provider wrote it, on one line.
    pub text: String,
    /// The `error` object, if there is one.
    error: Value,
}

/// A provider's text, fit for a message.
pub fn quoted(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let line = clip(text.trim(), 600).split_whitespace().collect::<Vec<_>>().join(" ");
    if line.is_empty() { "an empty body".into() } else { line }
}

impl Failure {
    /// An error status with its body.
    pub fn of_status(status: StatusCode, body: &[u8]) -> Self {
        let value: Value = serde_json::from_slice(body).unwrap_or_default();
        // Gemini wraps its error in a list.
        let value = value.get(0).unwrap_or(&value);
        Self { status, text: quoted(body), error: value.get("error").unwrap_or(value).clone() }
    }

    /// An error inside a reply or a stream.
    pub fn of_reply(error: &Value) -> Self {
        Self { status: StatusCode::OK, text: quoted(error.to_string().as_bytes()), error: error.clone() }
    }

    fn says(&self, phrases: &[&str]) -> bool {
        let text = self.text.to_lowercase().replace(['_', '-'], " ");
        phrases.iter().any(|phrase| text.contains(phrase))
    }

    /// The error's code, or else its type. It is empty if the error has neither.
    pub fn kind(&self) -> String {
        let names = ["code", "type"].map(|key| as_text(&self.error[key]));
        names.into_iter().find(|name| !name.is_empty() && name != "error").unwrap_or_default().into_owned()
    }

    /// The status, or the one that an error inside a reply gives as its code.
    fn code(&self) -> u16 {
        let inner = self.kind().parse().ok().filter(|code| (400..600).contains(code));
        inner.filter(|_| self.status.is_success()).unwrap_or(self.status.as_u16())
    }

    /// Whether the same request may well succeed later. The statuses are those that the providers' SDKs retry.
    pub fn is_passing(&self) -> bool {
        match self.code() {
            200 if self.says(&OF_LENGTH) || self.is_about_content() => false,
            200 => self.kind().is_empty() || (self.says(&PASSING) && !self.kind().contains("invalid")),
            code => matches!(code, 408 | 409 | 429 | 500..),
        }
    }

    /// Whether no request can succeed until the user acts. Once the model has answered, a 403 or a 404 may also be
    /// about one request.
    pub fn is_fatal(&self, has_answered: bool) -> bool {
        match self.code() {
            300..=399 | 401 | 402 | 407 => true,
            403..=405 if !has_answered && !self.is_about_content() => true,
            _ => self.says(&UNPAID),
        }
    }

    fn is_about_content(&self) -> bool {
        self.says(&OF_CONTENT)
            || self.kind().ends_with("_policy")
            || self.kind().ends_with("policy_violation")
    }

    /// Whether it says that the account may spend no more.
    pub fn says_spent(&self) -> bool {
        self.says(&SPENT)
    }

    /// Whether the server seems to lack the API.
    pub fn is_unknown_path(&self) -> bool {
        matches!(self.status.as_u16(), 404 | 405 | 501)
    }

    /// Whether the error blames a part of the request that its caller chose, and nothing else.
    pub fn plainly_blames(&self, request: &FrozenRequest) -> bool {
        let names_limit = request.forced_limit.is_some_and(|limit| {
            self.text.split(|c: char| !c.is_ascii_digit()).any(|number| number.parse() == Ok(limit))
                || LIMIT_KEYS.iter().any(|key| self.text.contains(key))
        });
        let names_temperature = request.forces_temperature && self.says(&["temperature"]);
        let may_be_about_account = self.code() == 403 || self.says(&OF_ACCOUNT) || self.says_spent();
        if names_limit || names_temperature || may_be_about_account {
            return false;
        }
        let parameter = self.error["param"].as_str().and_then(|path| path.split(['.', '[']).next());
        self.code() == 413
            || self.says(&OF_LENGTH)
            || self.is_about_content()
            || parameter.is_some_and(|key| request.is_callers_key(key))
    }

    /// What the user can do about an error that no candidate caused.
    pub fn remedy(&self, model: &ModelConfig) -> String {
        let code = self.code();
        let remedy = if code == 402 || self.says(&UNPAID) {
            "Add credit to the account."
        } else if self.says_spent() || self.says(&["quota", "billing"]) {
            "Raise the account's limit, or wait until it is reset."
        } else if (300..400).contains(&code) {
            "Set the model's `base_url` to the address that it redirects to."
        } else if code == 407 {
            "Correct the proxy's address and password in HTTPS_PROXY or ALL_PROXY."
        } else if model.temperature.is_some() && self.says(&["temperature"]) {
            "Take `temperature` out of the model's block, and start a new run."
        } else if LIMIT_KEYS.iter().any(|key| self.text.contains(key)) || self.says(&OF_LENGTH) {
            "Correct the model's `max_tokens` or `use_max_completion_tokens`, and start a new run."
        } else if self.says(&["workspace id", "header"]) {
            "Give the header that the provider asks for in the model's `headers`."
        } else if matches!(code, 401 | 403) || self.says(&["api key"]) {
            return match &model.api_key_env {
                Some(name) => format!("Export a valid key for `{}` in {name}.", model.name),
                None => "Export the key in a variable, and name that variable in `api_key_env`.".into(),
            };
        } else if self.is_unknown_path() {
            "Check the model's `base_url` and `name`, and that the server has this API."
        } else {
            "Check the account with the provider, and the model's `name`, `base_url` and other settings."
        };
        remedy.into()
    }
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderMap;
    use serde_json::json;

    use super::*;
    use crate::config::Api;
    use crate::model::request::freeze;

    #[test]
    fn only_an_error_that_names_the_callers_own_part_blames_it_plainly() {
        let model = ModelConfig { temperature: Some(0.0), max_tokens: Some(9000), ..Default::default() };
        let body = json!({"messages": [], "tools": []}).as_object().unwrap().clone();
        let request = freeze(&model, Api::Chat.into(), body, &HeaderMap::new()).unwrap();
        for (error, is_plain) in [
            (json!({"code": "context_length_exceeded", "message": "19000 tokens are too many"}), true),
            (json!({"message": "Invalid schema", "param": "tools[0].function"}), true),
            (json!({"code": "cyber_policy", "message": "No."}), true),
            (json!({"message": "The context length is 4096, and you asked for 9000 more"}), false),
            (json!({"message": "Your account was closed under our content policy"}), false),
            (json!({"message": "Unsupported value", "param": "temperature"}), false),
            (json!({"message": "No such thing", "param": "model"}), false),
            (json!({"message": "No."}), false),
        ] {
            let body = json!([{"error": error}]).to_string();
            let failure = Failure::of_status(StatusCode::BAD_REQUEST, body.as_bytes());
            assert_eq!(failure.plainly_blames(&request), is_plain, "{error}");
        }
    }

    #[test]
    fn an_error_inside_a_reply_is_read_by_its_code() {
        for (error, expected) in [
            (json!({"code": 502, "message": "x"}), (true, false)),
            (json!({"type": "overloaded_error"}), (true, false)),
            (json!("something broke"), (true, false)),
            (json!({"code": 402, "message": "x"}), (false, true)),
            (json!({"code": "bio_policy"}), (false, false)),
            (json!({"type": "invalid_request_error"}), (false, false)),
        ] {
            let failure = Failure::of_reply(&error);
            assert_eq!((failure.is_passing(), failure.is_fatal(true)), expected, "{error}");
        }
    }
}
