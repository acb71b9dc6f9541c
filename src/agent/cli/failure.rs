//! Decides what an error message means. Only errors come here, never the model's prose or a tool's output.

use std::sync::LazyLock;
use std::time::SystemTime;

use regex::bytes::Regex;

use super::{CliInfo, LABEL_LIMIT};
use crate::agent::Status;
use crate::process::clip;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The attempt itself went wrong.
    Attempt,
    /// A rate limit, an outage or a broken connection.
    Provider,
    Login,
    Quota,
    /// A quota whose end the provider has announced.
    QuotaUntil(SystemTime),
    Model,
    /// The provider refused the request for another reason.
    Request,
    Untrusted,
    Arguments,
    Install,
    ToolsDenied,
}

/// The wordings that show each cause. The first match wins. The HTTP status alone is not enough, because a spent quota
/// comes as a 429, and Gemini reports a bad key as a 400.
const WORDINGS: [(Cause, &str); 9] = [
    (Cause::Provider, r"per min|(hit|reached) your rate.limit|please retry in|try again in [\d.]+ ?m?s"),
    (
        Cause::Attempt,
        r"context.(window|length|size)|prompt is too long|input token count|max_output_tokens|output token maximum|max session turns|exceeds the maximum length|content.filter|(blocked|flagged).*(safety|policy|recitation)|usage polic",
    ),
    (
        Cause::Quota,
        r"quota exceeded|insufficient.(quota|credit|balance)|exceeded your current quota|daily quota|exhausted your|terminalquota|credit balance|billing_error|usage limit|(hour|daily|weekly|monthly|session) limit|(hit|reached) your [\w -]{0,30}(limit|cap)\b|spend(ing)?.(limit|cap)|key limit|out of (\w+ )?(credits|usage)|upgrade (to|your)",
    ),
    (
        Cause::Login,
        r"(invalid|incorrect|missing|no) (x-)?api.key|api.key.(not valid|invalid|expired)|unauthorized|unauthenticated|authentication.(failed|error)|not logged in|/login|(sign|log) in again|auth method\b.*(set|select)|(set an|invalid) auth method|must specify the gemini_api_key|missing environment variable|ineligible.?tier|no longer supported for gemini",
    ),
    (
        Cause::Model,
        r"model.not.found|model\b.{0,80}(not found|does not exist|not supported)|issue with the selected model|unknown provider|no models? (available|match)",
    ),
    (Cause::Untrusted, r"trusted (directory|folder)|(folder|directory) is not trusted"),
    (
        Cause::Arguments,
        r"(unknown|unexpected|unrecognized) (option|argument|flag|variant)|invalid values?\b|argument .{0,60}is invalid|cannot be used (with|multiple)|error loading config",
    ),
    (Cause::Install, r"cannot find module|missing optional dependency"),
    (
        Cause::Provider,
        r"rate.limit|too many requests|overloaded|high demand|econn|connection (refused|failed|error|reset)|fetch failed|stream (disconnected|ended)|\bcapacity\b|timed out|try again later|(service|temporarily) unavailable|server (error|response)",
    ),
];

/// Patterns match ASCII only, which keeps them quick to compile.
fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?i-u){text}")).expect("the patterns are constants, and the tests compile them")
}

fn http_status(message: &str) -> Option<u64> {
    static STATUS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?:^|\(|(?:status|code|error|http)\W{1,4})([45]\d\d)\b"));
    str::from_utf8(STATUS.captures(message.as_bytes())?.get(1)?.as_bytes()).ok()?.parse().ok()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
}

impl Failure {
    pub fn new(cause: Cause, message: &str) -> Failure {
        Failure { cause, message: clip(message.trim(), LABEL_LIMIT).into_owned() }
    }

    /// A failure whose wording or HTTP status we know.
    pub fn recognize(message: &str, status: Option<u64>) -> Option<Failure> {
        static PATTERNS: LazyLock<[(Cause, Regex); WORDINGS.len()]> =
            LazyLock::new(|| WORDINGS.map(|(cause, text)| (cause, pattern(text))));
        let status = status.or_else(|| http_status(message));
        // A message about an account may well speak of tokens or of a usage policy.
        let is_about_account = matches!(status, Some(401..=403 | 429));
        let mut possible = PATTERNS.iter().filter(|(cause, _)| *cause != Cause::Attempt || !is_about_account);
        let by_wording = possible.find(|(_, regex)| regex.is_match(message.as_bytes()));
        let cause = match (status, by_wording) {
            (Some(500..), _) => Cause::Provider,
            (_, Some((cause, _))) => *cause,
            (Some(401 | 403), _) => Cause::Login,
            (Some(402), _) => Cause::Quota,
            (Some(404), _) => Cause::Model,
            (Some(413), _) => Cause::Attempt,
            (Some(408 | 409 | 425 | 429 | 499), _) => Cause::Provider,
            (Some(400..), _) => Cause::Request,
            _ => return None,
        };
        Some(Failure::new(cause, message))
    }

    /// An error from a call of the model. An unknown one is retried rather than held against the attempt.
    pub fn of_call(message: &str, status: Option<u64>) -> Failure {
        let message =
            if message.trim().is_empty() { "the model call failed without a reason" } else { message };
        Failure::recognize(message, status).unwrap_or_else(|| Failure::new(Cause::Provider, message))
    }

    /// Whether repeating the call is pointless.
    pub fn is_permanent(&self) -> bool {
        matches!(self.cause, Cause::Login | Cause::Quota | Cause::QuotaUntil(_))
    }

    /// Converts the failure to a session's status. `answered` is whether the model replied at any time in the attempt.
    pub fn into_status(self, cli: &CliInfo, answered: bool) -> Status {
        let name = cli.name;
        let remedy = match self.cause {
            Cause::Provider => return Status::Transient(self.message),
            Cause::Attempt => return Status::Failed(self.message),
            // Earlier requests with the same options went through, so the options are not at fault.
            Cause::Request | Cause::Arguments if answered => return Status::Aborted(self.message),
            Cause::QuotaUntil(resets_at) => return Status::Limited { problem: self.message, resets_at },
            Cause::Login => cli.login_remedy.to_owned(),
            Cause::Quota => {
                "add credit or wait until the quota resets, then continue with --resume".to_owned()
            }
            Cause::Model => {
                format!("set --model or backends.{name}.model to a model that your account can use")
            }
            Cause::Request => {
                format!("check your account, and `model`, `effort` and `extra_args` under backends.{name}")
            }
            Cause::Untrusted => format!("let {name} trust the work folder; see its folder trust settings"),
            Cause::Arguments => {
                format!("check the options under backends.{name}, or update the CLI: {}", cli.install)
            }
            Cause::Install => format!("run `{}`, or set backends.{name}.{name}_binary", cli.install),
            Cause::ToolsDenied => cli.tools_remedy.to_owned(),
        };
        Status::Fatal { problem: self.message, remedy }
    }
}
