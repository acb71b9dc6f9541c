"""Pages that are wrong in one way each, and the words with which the docs test must refuse them."""

NUMBER = "<!-- test: in number -->\n"
SKIP = "<!-- test: skip: too slow -->\n"


def sh(text):
    return f"```sh\n{text}\n```\n"


def output(text):
    return f"<!-- test: output -->\n```text\n{text}\n```\n"


DRIFTED = [
    (NUMBER + sh("metaharness optimize --bugdet 1\ntrue"), "exit status 2"),
    (NUMBER + sh("metaharness optimize --proposer-command false"), "c0001"),
    (NUMBER + "<!-- test: fails -->\n" + sh("metaharness check --quick"), "exit status 0"),
    (NUMBER + sh("echo a; echo b") + output("b\na"), "was not printed"),
    (NUMBER + sh("echo a") + SKIP + sh("echo a") + output("a"), "no block has just run"),
    (NUMBER + sh("cargo test"), "builds nothing"),
    (NUMBER + "<!-- test: skip `pip`: no network -->\n" + sh("true"), "no line begins"),
    (SKIP + sh("cd x && A=1 metaharness optimize \\\n  --bugdet 1"), "unexpected argument"),
    (SKIP + sh("x=$(metaharness optimize --max-time soon)"), "invalid value"),
    (SKIP + sh("metaharness tasks import > out"), "<FILE>"),
    (SKIP + "```yaml\n- run: metaharness aply\n```", "unrecognized subcommand"),
    ("<!-- test: skip -->\n" + sh("true"), "unknown comment"),
    ("<!-- test: skip: scripts/test-gone.sh runs it -->\n" + sh("true"), "does not exist"),
    (SKIP + "\nProse.\n\n" + sh("true"), "not just above"),
    ("<!-- test: in nowhere -->\n" + sh("true"), "no scene"),
    ("```\nmetaharness init\n```", "nothing checks"),
    ("```text\nmetaharness init\n```", "nothing checks"),
    ("    metaharness init\n", "nothing checks"),
    ("Run `metaharness diff --agianst parent`.", "unexpected argument"),
    ('```json\n{"default_bugdet": 1}\n```', "default_budget"),
    ('```json\n{"id": "a", "type": "metrik"}\n```', "metrik"),
    ('<!-- test: as summary -->\n```json\n{"summary": "a", "usd": 1}\n```', "did not take"),
    ("<!-- test: as program -->\n```python\nimport metaharness\n```", "made no run"),
    ("[a](gone.md)", "no file"),
    ("# Here\n\n| a |\n|---|\n| [a](#there) |", "no heading"),
]
