//! What `--executor ray` says before it has a cluster. `scripts/test-cluster.sh` has the tests that need one.

use serde_json::json;
use tokio::net::TcpSocket;

use crate::common::Project;

#[track_caller]
fn assert_refused(project: &Project, arguments: &str, words: &str) {
    for command in ["optimize", "experiment"] {
        project.run(&format!("{command} {arguments}")).exits(2).says(words);
    }
    assert!(!project.dir.join("runs").exists() && !project.dir.join("experiments").exists());
}

#[test]
fn bad_settings_are_refused() {
    for (ray, words) in [
        (json!({"cpu": 1}), "did you mean `cpus`?"),
        (json!({"cpus": 0}), "`ray.cpus` (--ray-cpus) must be"),
        (json!({"gpus": 1.5}), "`ray.gpus` (--ray-gpus) must be"),
        (json!({"resources": {"GPU": 1}}), "remove `GPU`"),
        (json!({"resources": {"licence": -1}}), "`ray.resources.licence` must be"),
        (json!({"wait_seconds": -1}), "`ray.wait_seconds`"),
        (json!({"binary": " "}), "`ray.binary` is empty"),
        (json!({"exclude_paths": ["../x"]}), "`ray.exclude_paths[0]`"),
        (json!({"include_paths": ["gone"]}), "`gone` in `ray.include_paths` matches nothing"),
        (json!({"pass_env": ["NO_SUCH_VARIABLE"]}), "NO_SUCH_VARIABLE, which `ray.pass_env` names"),
        (json!({"python": "no/python"}), "needs a Python with Ray"),
        (json!({"address": "http://127.0.0.1:8265"}), "not the dashboard's"),
        (json!({"address": "local"}), "is not a Ray cluster's address"),
    ] {
        assert_refused(Project::number().config(json!({"ray": ray})), "--executor ray", words);
    }
}

#[test]
fn a_cluster_that_has_gone_is_reported_at_once() {
    // A bound socket that does not listen refuses connections, and keeps other programs from taking the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let project = Project::number();
    let flag = format!("--ray-address {address}");
    assert_refused(&project, &flag, "Start one with `ray start --head`");
    project.run(&format!("check {flag}")).exits(1).says(&format!("no Ray cluster answers at {address}"));
    project.run(&format!("ablate n {flag}")).exits(2).says("no Ray cluster answers");
    project.optimize(&format!("{flag} --executor local --budget 0"));
}

#[test]
fn a_project_that_cannot_travel_is_refused() {
    let project = Project::number();
    let data = std::fs::File::create(project.dir.join("weights.bin")).unwrap();
    data.set_len(2 << 30).unwrap();
    assert_refused(&project, "--executor ray", "weights.bin; list what trials do not need");
    let command = format!("sh '{}/score.sh'", project.dir.display());
    project.tasks(json!([{"id": "t", "type": "command", "command": command}]));
    assert_refused(&project, "--executor ray", "write \"$METAHARNESS_PROJECT_DIR\" in its place");
    project.write(".venv/pyvenv.cfg", "").write(".venv/bin/pytest", "");
    project.tasks(
        json!([{"id": "t", "type": "command", "command": "$METAHARNESS_PROJECT_DIR/.venv/bin/pytest"}]),
    );
    assert_refused(&project, "--executor ray", "the tasks use the virtual environment");
}

#[test]
fn a_worker_of_another_version_refuses_to_serve() {
    Project::empty().run("cluster-worker 0.0.0").exits(1).says("but the driver is 0.0.0");
}
