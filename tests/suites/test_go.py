"""Suites of the real `go test`."""

from conftest import QUESTIONS

ROWS = ", ".join(f'"{name}": "{question}"' for name, question, _ in QUESTIONS)
TESTS = f"""package sums

import ("os"; "strings"; "testing")

func TestSums(t *testing.T) {{
    for name, question := range map[string]string{{{ROWS}}} {{
        t.Run(name, func(t *testing.T) {{
            if prompt, _ := os.ReadFile("prompt.txt"); !strings.Contains(string(prompt), Word) {{
                t.Errorf("no answer to %s", question)
            }}
        }})
    }}
}}
"""
COMMAND = "go test -json -count=1 ./... > $METAHARNESS_RESULTS"


def write_suite(project):
    project.write("go.mod", "module example.com/sums\n\ngo 1.21\n")
    project.write("sums.go", 'package sums\n\nconst Word = "careful"\n')
    project.write("sums_test.go", TESTS)


def test_subtests_are_the_cases(project):
    write_suite(project)
    project.optimize(format="go-test", command=COMMAND)
    project.require_held_out_gain()
    assert "no answer to What is" in project.failures()[0]["feedback"]


def test_a_listed_test_that_no_longer_builds_fails(project):
    write_suite(project)
    project.config["allowed_write_paths"] = ["sums.go"]
    project.proposer = "echo 'package sums' > sums.go"
    project.optimize(format="go-test", command=COMMAND, list_command="go test -list . ./...")
    assert [trial["case"] for trial in project.trials()] == ["TestSums"]
    [trial] = project.trials(candidate=1)
    assert trial["score"] == 0 and "undefined: Word" in trial["feedback"]
