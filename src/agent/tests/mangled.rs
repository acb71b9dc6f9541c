//! Recorded streams that have been damaged at random.

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use super::agent;
use super::streams::{RECORDINGS, recording, replay, report};
use crate::process::Ending;
use crate::process::Ending::{Exited, Signalled, Stopped, TimedOut};

/// Replaces the node that `countdown` reaches in a walk of `value`.
fn replace_node(value: &mut Value, countdown: &mut i64, odd: &Value) {
    *countdown -= 1;
    match value {
        _ if *countdown == 0 => *value = odd.clone(),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_node(item, countdown, odd)),
        Value::Object(fields) => fields.values_mut().for_each(|field| replace_node(field, countdown, odd)),
        _ => {}
    }
}

fn odd_value() -> impl Strategy<Value = Value> {
    let odd = [
        json!(null),
        json!(u64::MAX),
        json!(-1),
        json!(1e308),
        json!("é".repeat(700)),
        json!([[]]),
        json!({}),
    ];
    proptest::sample::select(odd.to_vec())
}

fn ending() -> impl Strategy<Value = Ending> {
    prop_oneof![(0..256).prop_map(Exited), Just(Signalled(15)), Just(TimedOut), Just(Stopped)]
}

fn assert_sane(cli: &str, stdout: &[u8], ending: Ending) {
    let mut reader = agent(cli, &json!({})).reader();
    for event in stdout.split(|byte| *byte == b'\n').flat_map(|line| reader.line(line)) {
        assert!(serde_json::to_vec(&event).unwrap().len() < 100_000);
    }
    let report = reader.close(ending, &String::from_utf8_lossy(stdout));
    assert!(report.cost_usd.is_none_or(|cost| cost.is_finite() && cost >= 0.0));
}

proptest! {
    #[test]
    fn mangled_bytes_never_panic(
        which in 0..RECORDINGS.len(),
        cuts in prop::collection::vec((any::<Index>(), 0..40usize, any::<[u8; 2]>(), 0..4usize), 1..30),
        ending in ending(),
    ) {
        let (cli, stdout) = recording(RECORDINGS[which].0);
        let mut bytes = stdout.into_bytes();
        for (place, length, noise, kind) in cuts {
            let start = place.index(bytes.len());
            let insert = [&noise[..], br"\ud800", r"\ué".as_bytes(), br"\"][kind];
            bytes.splice(start..bytes.len().min(start + length), insert.iter().copied());
        }
        assert_sane(cli, &bytes, ending);
    }

    #[test]
    fn odd_values_in_any_order_never_panic(
        which in 0..RECORDINGS.len(),
        picks in prop::collection::vec((any::<Index>(), 1..30i64, odd_value()), 1..40),
        ending in ending(),
    ) {
        let (cli, stdout) = recording(RECORDINGS[which].0);
        let lines: Vec<_> = stdout.lines().collect();
        let mut mangled = String::new();
        for (pick, mut countdown, odd) in picks {
            let mut value = serde_json::from_str(lines[pick.index(lines.len())]).unwrap();
            replace_node(&mut value, &mut countdown, &odd);
            mangled += &format!("{value}\n");
        }
        assert_sane(cli, mangled.as_bytes(), ending);
    }

    #[test]
    fn junk_between_events_changes_nothing(which in 0..RECORDINGS.len(), junk in "[^{\n]{0,40}") {
        let (name, ending, _) = RECORDINGS[which];
        let (cli, stdout) = recording(name);
        let noisy = stdout.replace('\n', &format!("\n{junk}\n{{\"type\":\"new\"}}\n"));
        prop_assert_eq!(report(cli, &noisy, ending), replay(name, ending));
    }
}
