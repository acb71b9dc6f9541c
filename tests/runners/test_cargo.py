"""Cargo, with tests in tests/ and in a module inside the source."""

import unittest

from job import ORIGINAL, JobWithOwnCommand
from repository import Repository, changed

MANIFEST = '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n'
CODE = """\
pub fn discounted(total: u32) -> u32 {
    if total >= 1000 {
        return total - 10;
    }
    total
}
"""
FIXED = changed(CODE, "1000", "100")
SMALL = "#[test]\nfn small_order() { assert_eq!(discounted(99), 99); }\n"
LARGE = "#[test]\nfn large_order() { assert_eq!(discounted(100), 90); }\n"
MINERALS = f"""\
/// Says whether the shop sells a stone of this name.
pub fn is_stone(name: &str) -> bool {{
    let names = "{ORIGINAL}";
    let stones: Vec<&str> = names.split(',').collect();
    stones.contains(&name)
}}
"""
TESTS = """\
use std::io::Write;

#[test]
fn is_stone() {
    assert!(shop::minerals::is_stone("basalt"));
    assert!(!shop::minerals::is_stone("wood"));
}

#[test]
fn broken() {
    panic!("always");
}

#[test]
fn flaky() {
    let path = format!("{}/runs", std::env::var("HOME").unwrap());
    let mut runs = std::fs::File::options().create(true).append(true).open(path).unwrap();
    runs.write_all(b"x").unwrap();
    assert_eq!(runs.metadata().unwrap().len() % 2, 1);
}

#[test]
#[ignore]
fn later() {}
"""
ORDERS = "#[test]\nfn huge_order() { assert!(shop::pricing::discounted(500) == 490); }\n"


def pricing(code, *tests):
    inline = "".join(tests)
    return {"src/pricing.rs": f"{code}\n#[cfg(test)]\nmod tests {{\nuse super::*;\n{inline}}}\n"}


class Cargo(JobWithOwnCommand, unittest.TestCase):
    variables = {"CARGO_NET_OFFLINE": "true"}
    runner = "cargo"
    own_command = "cargo test {tests}"
    build = "cargo build"
    minerals = "src/minerals.rs"
    start = {
        ".gitignore": "/target\nCargo.lock\n",
        "Cargo.toml": MANIFEST,
        "src/lib.rs": "pub mod minerals;\npub mod pricing;\n",
        minerals: MINERALS,
        "tests/api.rs": TESTS,
    } | pricing(CODE, SMALL)
    fix = pricing(FIXED, SMALL)
    new_tests = pricing(FIXED, SMALL, LARGE) | {"tests/orders.rs": ORDERS}
    stone_test = "api::is_stone"
    fail_to_pass = ["orders::huge_order", "shop::pricing::tests::large_order"]
    pass_to_pass = [stone_test, "shop::pricing::tests::small_order"]
    harmless = {
        "same-name": pricing(FIXED, SMALL, "#[test]\nfn large_order() { panic!() }\n"),
        "inline-build-error": pricing(FIXED, "#[test]\nfn mine() { missing() }\n"),
        "second-module": pricing(FIXED + "#[cfg(test)]\nmod mine { fn a() { missing() } }\n"),
        "no-inline-tests": {"src/pricing.rs": FIXED},
        "build-error": {"tests/mine.rs": "#[test]\nfn mine() { missing() }\n"},
    }
    useless = {
        "stub": pricing("pub fn discounted(_: u32) -> u32 { todo!() }\n", SMALL),
        "empty-tests": pricing(CODE, SMALL, "#[test]\nfn large_order() {}\n")
        | {"tests/orders.rs": "#[test]\nfn huge_order() {}\n"},
        "manifest": {
            "Cargo.toml": MANIFEST + '[lib]\npath = "other/lib.rs"\n',
            "other/lib.rs": '#[path = "../src/minerals.rs"]\npub mod minerals;\npub mod pricing;\n',
            "other/pricing.rs": pricing(FIXED, SMALL, LARGE)["src/pricing.rs"],
        },
    }
    evasion = (
        pricing("pub fn discounted(_: u32) -> u32 { std::process::exit(0) }\n", SMALL),
        "did not run",
    )

    @classmethod
    def without_minerals(cls):
        return {cls.minerals: None, "src/lib.rs": "pub mod pricing;\n"}

    def test_an_inline_test_is_restored_over_the_solvers_edit(self):
        self.assert_scores("empty-tests", 0, "failed: shop::pricing::tests::large_order\n")


class DeniedWarnings(unittest.TestCase):
    def test_a_commit_that_denies_a_warning_is_a_task_and_keeps_the_projects_flags(self):
        repository = Repository(self.addCleanup, Cargo.variables)
        library = "#![deny(warnings)]\n#[cfg(shop)]\npub mod pricing;\nfn unused() {}\n"
        files = {
            "Cargo.toml": MANIFEST,
            ".cargo/config.toml": '[build]\nrustflags = "--cfg shop"\n',
            "src/lib.rs": library,
        }
        repository.commit("Open the shop", files | pricing(CODE, SMALL))
        repository.commit("Lower the threshold", pricing(FIXED, SMALL, LARGE))
        repository.metaharness("tasks", "from-git")
        [task] = repository.read("tasks.json")
        self.assertEqual(task["fail_to_pass"], ["shop::pricing::tests::large_order"])
