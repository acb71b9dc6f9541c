//! SIGKILL at seeded random moments. `METAHARNESS_KILLS=200 cargo test crashes` is the full set.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::common::{Project, skipped, wait_until, without_time};
use crate::noise::coin_project;

/// Noisy but seeded, with batches, merges, failures and held-out cases, so that kills land in every step.
fn busy_project() -> Project {
    let project = coin_project(36);
    project.config(json!({
        "split": {"search": 0.7, "test": 0.3}, "search_mode": "frontier", "default_budget": 3, "validate_command": "test -s n",
    }));
    project.proposer(
        "echo $METAHARNESS_CANDIDATE_ID >> $OUT/proposed; (sleep 600 &); s=$METAHARNESS_SEED
         case $METAHARNESS_CANDIDATE_ID in *2|*5) echo $s > note$s;; *4) exit 1;; *) echo 0.$((55 + s % 40)) > n;; esac",
    );
    project
}

fn assert_all_files_parse(project: &Project) {
    for entry in walkdir::WalkDir::new(project.dir.join("runs/r")).into_iter().flatten() {
        let (path, read) = (entry.path(), || std::fs::read_to_string(entry.path()).unwrap());
        let texts: Vec<String> = match path.extension().and_then(|ending| ending.to_str()) {
            Some("json") => vec![read()],
            Some("jsonl") => {
                read().split_inclusive('\n').filter(|line| line.ends_with('\n')).map(str::to_owned).collect()
            }
            _ => Vec::new(),
        };
        assert!(texts.iter().all(|text| serde_json::from_str::<Value>(text).is_ok()), "{}", path.display());
    }
}

/// Whether any process still has this project's `OUT` in its environment.
fn has_survivors(project: &Project) -> bool {
    let mark = format!("OUT={}\0", project.out.display());
    let environment =
        |entry: std::fs::DirEntry| std::fs::read(entry.path().join("environ")).unwrap_or_default();
    std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| String::from_utf8_lossy(&environment(entry)).contains(&mark))
}

fn stored_proposals(project: &Project) -> HashSet<String> {
    let ids = (1..20).map(|number| format!("c{number:04}"));
    ids.filter(|id| project.dir.join(format!("runs/r/candidates/{id}/proposal/result.json")).exists())
        .collect()
}

fn kill_at_random(jobs: u64) {
    let wanted: usize = std::env::var("METAHARNESS_KILLS").map_or(24, |kills| kills.parse().unwrap()) / 2;
    if !cfg!(target_os = "linux") {
        skipped("the search for surviving processes needs /proc");
    }
    let unbroken = busy_project();
    let started = Instant::now();
    unbroken.optimize(&format!("-j {jobs}"));
    let length = started.elapsed();
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(jobs);
    let mut kills = 0;
    let expected = (unbroken.ledger(), without_time(&unbroken.board()["verdict"]));
    assert!(
        expected.0.iter().any(|row| row["outcome"] == "keep")
            && expected.0.iter().any(|row| row["origin"] == "merge")
    );
    while kills < wanted {
        let project = busy_project();
        loop {
            let stored = stored_proposals(&project);
            let calls = project.noted("proposed").len();
            let mut child = project.start(&format!("--resume -j {jobs}"));
            let wait = length.mul_f64(random.random_range(0.0..0.3));
            std::thread::sleep(if kills < wanted { wait } else { Duration::ZERO });
            if kills < wanted {
                child.kill().unwrap();
            }
            let code = child.wait().unwrap().code();
            wait_until("no child survives", || !has_survivors(&project));
            assert!(
                project.noted("proposed")[calls..].iter().all(|id| !stored.contains(id)),
                "a proposal was paid for twice"
            );
            assert_all_files_parse(&project);
            if project.dir.join("runs/r").exists() {
                ["ledger r", "inspect r", "summarize"]
                    .iter()
                    .for_each(|report| drop(project.run(report).exits(0)));
            }
            match code {
                None => kills += 1,
                Some(0) => break,
                Some(_) => panic!("the resume failed: {:?}", project.run("optimize --resume")),
            }
        }
        assert_eq!((project.ledger(), without_time(&project.board()["verdict"])), expected);
        let count = "cat runs/r/candidates/*/evaluation/*trials.jsonl | wc -l";
        assert_eq!(project.shell(count), unbroken.shell(count), "a trial was recorded twice");
    }
}

#[test]
fn killed_runs_end_as_an_unbroken_one_with_one_worker() {
    kill_at_random(1);
}

#[test]
fn killed_runs_end_as_an_unbroken_one_with_four_workers() {
    kill_at_random(4);
}
