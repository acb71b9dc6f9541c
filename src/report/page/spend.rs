//! What a run has spent: dollars, tokens, trials and time.

use std::time::Duration;

use serde_json::Value;

use crate::agent::REVISER;
use crate::config::Mode;
use crate::report::words::{dollars, plural};
use crate::report::{RunView, spending};
use crate::store::{Manifest, read_journal};

/// The tiles about spending, each with a name, a figure and a note. An unknown amount is never shown as zero.
pub fn tiles(run: &RunView) -> Vec<[String; 3]> {
    let mut proposals = None::<f64>;
    let mut trials = None::<f64>;
    let journal = read_journal(&run.dir.spend_file(), |entry: Value| {
        // A model call has a line of its own in the journal, with dollars but with no units.
        let usd = entry["usd"].as_f64().unwrap_or(0.0);
        if entry["units"].as_u64() > Some(0) || usd > 0.0 {
            let is_revision =
                matches!(run.config.overrides.mode, Mode::Refine(_)) && entry["on"]["trials"] == REVISER;
            let sum = if entry["on"] == "proposal" || is_revision { &mut proposals } else { &mut trials };
            *sum.get_or_insert(0.0) += usd;
        }
    });
    if journal.is_err() || proposals.is_none() {
        proposals = run.manifests.iter().filter_map(|manifest| manifest.cost_usd).reduce(|a, b| a + b);
        trials = trials.filter(|_| journal.is_ok());
    }
    let mode = &run.config.overrides.mode;
    let parts = [("proposals", proposals.filter(|_| mode.has_search())), ("trials", trials)];
    let parts: Vec<String> =
        parts.iter().filter_map(|(what, usd)| Some(format!("{} on {what}", dollars((*usd)?)))).collect();
    let total = spending(&run.board);
    let (total, unknown) = total.split_once(' ').unwrap_or((&total, ""));
    let note = parts
        .iter()
        .map(String::as_str)
        .chain(Some(unknown).filter(|words| !words.is_empty()))
        .collect::<Vec<_>>()
        .join(", ");
    let mut tiles = vec![[
        "Spent".into(),
        total.into(),
        if note.is_empty() && run.board.spent_usd.is_none() { "No cost was reported".into() } else { note },
    ]];

    let sum = |count: fn(&Manifest) -> Option<u64>| {
        run.manifests.iter().filter_map(count).reduce(u64::saturating_add)
    };
    if let (Some(input), Some(output)) = (sum(|one| one.token_input), sum(|one| one.token_output)) {
        tiles.push([
            "Proposer's tokens".into(),
            grouped(input.saturating_add(output)),
            format!("{} in, {} out", grouped(input), grouped(output)),
        ]);
    }
    // Where two given versions are compared, the candidates' trials are those of the verdict.
    if let Some(count) =
        sum(|one| Some(one.trial_count as u64)).filter(|&count| count > 0 && mode.has_winner())
    {
        let name = if mode.has_search() { "Trials in the search" } else { "Trials before the verdict" };
        let mut note = format!("over {}", plural(run.manifests.len(), "candidate"));
        if let Some(tried @ 1..) = sum(|one| Some(one.try_trials as u64)) {
            note += &format!(", and {} more that proposers tried", grouped(tried));
        }
        tiles.push([name.into(), grouped(count), note]);
    }
    if let Some(count @ 1..) = run.board.verdict.as_ref().and_then(|verdict| verdict.trials) {
        tiles.push(["Trials in the verdict".into(), grouped(count as u64), String::new()]);
    }
    if let Some(seconds) = run.board.completed_at.as_deref().and_then(|time| run.seconds_until(time)) {
        let time = humantime::format_duration(Duration::from_secs(seconds.ceil() as u64));
        tiles.push(["Time".into(), time.to_string(), "from start to end".into()]);
    }
    tiles
}

fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}
