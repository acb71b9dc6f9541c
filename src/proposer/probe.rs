//! What an agent CLI, and the local server behind it, say of themselves. No model is called.

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::{Backend, agent_version};
use crate::agent::Ollama;
use crate::config::{AgentOptions, Project};

/// Adds what it finds to `facts`, which are worth showing also when a later step fails.
pub fn probe(project: &Project, facts: &mut Map<String, Value>) -> Result<()> {
    let (backend, _) = Backend::of(project)?;
    let (Backend::Agent(cli, options), Some(program)) = (&backend, backend.find_program()?) else {
        bail!("`{}` is not an agent CLI", backend.name());
    };
    let output = agent_version(&program, tempfile::tempdir()?.path()).map_err(anyhow::Error::msg)?;
    let version = output.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let found = [
        ("binary", json!(program.to_string_lossy())),
        ("version", json!(version.unwrap_or(&output))),
        ("probe_output", json!(output)),
    ];
    let set = found.into_iter().chain(settings(options)).filter(|(_, value)| !value.is_null());
    facts.extend(set.map(|(key, value)| (format!("{}_{key}", cli.name()), value)));
    if options.local_provider.as_deref() == Some("ollama") {
        let ollama = Ollama::probe(options)?;
        facts.extend([
            ("ollama_base_url".into(), json!(ollama.base_url)),
            ("ollama_version".into(), json!(ollama.version)),
            ("ollama_models".into(), json!(ollama.models)),
        ]);
        if let Some(model) = options.model.as_ref().filter(|model| !ollama.has(model)) {
            bail!("Ollama has no model `{model}`; run `ollama pull {model}`, or choose another with --model");
        }
    }
    Ok(())
}

fn settings(options: &AgentOptions) -> [(&'static str, Value); 7] {
    [
        ("oss", json!((options.use_oss || options.local_provider.is_some()).then_some(true))),
        ("local_provider", json!(options.local_provider)),
        ("model", json!(options.model)),
        ("output_format", json!(options.output_format)),
        ("approval_mode", json!(options.approval_mode)),
        ("sandbox", json!(options.sandbox)),
        ("proposal_timeout", json!(options.proposal_timeout_seconds)),
    ]
}
