//! A user is told when trials would import the original folder.

use serde_json::{Value, json};

use super::check_row;
use crate::common::{Project, Ran};

const SITE: &str = ".venv/lib/python3.11/site-packages";

fn package(command: &str) -> Project {
    let project = Project::empty();
    project.write("src/net/__init__.py", "LOSS = 9\n").write("train.py", "import net\nprint(net.LOSS)\n");
    project.write("web/index.js", "").write(".gitignore", ".venv\nnode_modules\n");
    project.write(
        "metaharness.json",
        json!({"objective": "x", "baseline_dir": ".", "allowed_write_paths": ["src", "web"]}).to_string(),
    );
    project.tasks(json!([{"id": "t", "type": "metric", "command": command}]));
    project
}

#[test]
fn an_editable_install_is_warned_of_and_the_remedy_scores_the_candidate() {
    let command = "\"$METAHARNESS_PROJECT_DIR/.venv/bin/python\" train.py";
    let project = package(command);
    project.shell("python3 -m venv --without-pip .venv; echo \"$PWD/src\" > \"$(echo .venv/lib/*/site-packages)/net.pth\"");
    project.proposals(&["echo 'LOSS = 12' > src/net/__init__.py"]);
    let remedy = "PYTHONPATH=\"$PWD/src\"";
    project.run("optimize").exits(0).says("through the editable install .venv/lib/").says(remedy);
    assert_eq!(check_row(&project, "imports")["status"], "warn");

    project
        .tasks(json!([{"id": "t", "type": "metric", "command": format!("{remedy} {command}")}]))
        .optimize("");
    assert_eq!((project.column("objective"), check_row(&project, "imports")), (json!([12.0]), Value::Null));
}

#[test]
fn finders_egg_links_active_environments_variables_and_links_are_seen() {
    let finder = format!("echo \"MAPPING = {{'net': '$PWD/src/net'}}\" > {SITE}/__editable___net_finder.py");
    let egg_link = format!("printf '%s\\n../' \"$PWD/src\" > {SITE}/net.egg-link");
    let unrelated = format!("echo \"$PWD/docs\" > {SITE}/docs.pth; mkdir docs");
    let makefile =
        format!("{egg_link}; echo 'all: ; $$METAHARNESS_PROJECT_DIR/.venv/bin/python train.py' > Makefile");
    let flat = format!("echo \"$PWD\" > {SITE}/flat.pth");
    let named = "\"$METAHARNESS_PROJECT_DIR/.venv/bin/python\" train.py";
    let pytest = "\"$METAHARNESS_PROJECT_DIR/.venv/bin/pytest\"";
    for (setup, command, variable, source) in [
        (&*finder, named, None, Some("__editable___net_finder.py")),
        (&egg_link, "python train.py", Some(("PATH", ".venv/bin")), Some("net.egg-link")),
        (&egg_link, "python train.py", None, None),
        (&unrelated, named, None, None),
        (&makefile, "make -s", None, Some("net.egg-link")),
        (&egg_link, "uv run --project \"$METAHARNESS_PROJECT_DIR\" train.py", None, Some("net.egg-link")),
        (&egg_link, pytest, None, Some("net.egg-link")),
        (&format!("{egg_link}; printf '[pytest]\\npythonpath = src' > pytest.ini"), pytest, None, None),
        (&flat, named, None, None),
        (&flat, &named.replace("train.py", "src/train.py"), None, Some("flat.pth")),
        ("true", "python train.py", Some(("PYTHONPATH", "src")), Some("through PYTHONPATH")),
        ("true", "PYTHONPATH=$METAHARNESS_PROJECT_DIR/src python train.py", None, Some("through PYTHONPATH")),
        (
            "ln -s ../web node_modules/web",
            "node test.js",
            Some(("NODE_PATH", "node_modules")),
            Some("node_modules/web"),
        ),
    ] {
        let project = package(command);
        project.write(".venv/pyvenv.cfg", "").write(".venv/bin/python", "");
        project.shell(&format!("chmod +x .venv/bin/python; mkdir -p {SITE} node_modules; {setup}"));
        let mut check = project.command("check --quick --json");
        if let Some((name, folder)) = variable {
            let before = std::env::var(name).unwrap_or_default();
            check.env(name, format!("{}:{before}", project.dir.join(folder).display()));
        }
        let rows = Ran::of(&mut check).json();
        let row = rows.as_array().unwrap().iter().find(|row| row["check"] == "imports");
        let detail = row.and_then(|row| row["detail"].as_str());
        assert_eq!(
            detail.map(|text| text.contains(source.unwrap_or_default())),
            source.map(|_| true),
            "{setup}: {rows}"
        );
    }
}
