//! A generated repository with a history, for the tests of `agent` tasks, `tasks from-git` and `ablate`.

use serde_json::{Value, json};

use crate::common::Project;

/// Makes `src/N` right only if AGENTS.md says how, and notes each call.
pub const SOLVER: &str = r#"n=$(grep -o 'feature [0-9]*' | head -1 | cut -d' ' -f2); echo "$METAHARNESS_TASK_ID" >> "$OUT/solved"
if grep -qs 'say done' AGENTS.md; then echo "done $n" > "src/$n"; usd=0.25; else usd=0.5; fi
echo "{\"summary\": \"tried\", \"cost_usd\": $usd, \"input_tokens\": 100, \"output_tokens\": 10, \"turns\": 3}""#;

pub const FROM_GIT: &str = "tasks from-git --test-command 'bash -e run.sh'";

impl Project {
    /// A repository whose commits after the first add `src/N` and its test, for N from 1 to `features`.
    pub fn with_features(features: usize) -> Self {
        let project = Self::empty();
        project.shell("git init -q -b main");
        project.add_features(".", features);
        project
    }

    /// Commits the test runner and then the features, in `folder`.
    pub fn add_features(&self, folder: &str, features: usize) {
        self.shell(&format!(
            r#"mkdir -p "{folder}/src" "{folder}/tests"; cd "{folder}"
            echo 'for t in tests/*.sh; do bash "$t"; done' > run.sh; echo true > tests/0.sh; echo base > src/0; echo Hello. > AGENTS.md
            git add .; git commit -qm 'Start the project'
            for n in $(seq {features}); do
              echo "done $n" > src/$n; echo "grep -q 'done $n' src/$n # HIDDEN_$n" > tests/$n.sh
              git add .; git commit -qm "Add feature $n"
            done"#
        ));
    }

    /// Makes tasks from the history, and a config in which `solver` solves them and `proposer` proposes.
    pub fn for_agents(&self, solver: &str, proposer: &str) -> &Self {
        let command = format!("if [ -n \"$METAHARNESS_TASK_ID\" ]; then\n{solver}\nelse\n{proposer}\nfi");
        let config = json!({
            "objective": "Help the agent.", "baseline_dir": ".", "allowed_write_paths": ["AGENTS.md", "skills"],
            "retry": {"attempts": 3, "initial_seconds": 0.01},
        });
        self.write("metaharness.json", config.to_string()).proposer(&command).run(FROM_GIT).exits(0);
        self
    }

    /// Sets these keys in every task.
    pub fn in_every_task(&self, keys: Value) -> &Self {
        let mut tasks = self.json("tasks.json");
        for task in tasks.as_array_mut().unwrap() {
            task.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        }
        self.tasks(tasks)
    }
}
