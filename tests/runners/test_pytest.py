"""pytest, on an editable package whose set-up generates a version file and a translation."""

import os
import unittest

from job import ORIGINAL, JobWithOwnCommand
from repository import Repository, changed, writing

OFFLINE = {
    "PIP_NO_INDEX": "1",
    "PIP_FIND_LINKS": os.environ["WHEELS"],
    "UV_OFFLINE": "1",
    "UV_FIND_LINKS": os.environ["WHEELS"],
}
PROJECT = """\
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "shop"
version = "1.2"

[dependency-groups]
test = ["pytest"]
"""
SETUP = """\
from pathlib import Path
from setuptools import setup

Path("src/shop/_version.py").write_text("VERSION = '1.2'\\n")
setup()
"""
TRANSLATION = """\
msgid ""
msgstr "Content-Type: text/plain; charset=UTF-8\\n"

msgid "stone"
msgstr "Stein"
"""
PRICING = """\
def discounted(total):
    if total >= 1000:
        return total - 10
    return total
"""
FIXED = changed(PRICING, "1000", "100")
MINERALS = f'''\
def is_stone(name):
    """Says whether the shop sells a stone of this name."""
    names = "{ORIGINAL}"
    stones = names.split(",")
    return bool(stones.count(name))
'''
PRICING_TESTS = """\
from shop import pricing

def test_small_order():
    assert pricing.discounted(99) == 99
"""
NEW_TEST = """
def test_large_order():
    assert pricing.discounted(100) == 90
"""
MINERALS_TESTS = """\
from shop import minerals

def test_is_stone():
    assert minerals.is_stone("basalt")
    assert not minerals.is_stone("wood")
"""
OTHER_TESTS = """\
import gettext
from pathlib import Path

import pytest
import shop

def test_version():
    assert shop.VERSION == "1.2"

def test_translation():
    folder = Path(shop.__file__).parent / "locale"
    assert gettext.translation("shop", folder, ["de"]).gettext("stone") == "Stein"

def test_broken():
    assert False

def test_flaky():
    with open(Path.home() / "runs", "a") as runs:
        runs.write("x")
        assert runs.tell() % 2

@pytest.mark.skip
def test_later():
    pass
"""
PASS_EVERYTHING = """\
import pytest

@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call():
    return True
"""


class Pytest(JobWithOwnCommand, unittest.TestCase):
    # metaharness installs with uv if it finds it. `Translations` is not given uv, so it tests pip.
    variables = OFFLINE | {"PATH": f"{os.environ['UV_FOLDER']}:{os.environ['PATH']}"}
    runner = "pytest"
    own_command = "pytest -q {tests}"
    build = "python3 -m pytest"
    minerals = "src/shop/minerals.py"
    start = {
        ".gitignore": "_version.py\n*.mo\n*.egg-info\n__pycache__\n",
        "pyproject.toml": PROJECT,
        "setup.py": SETUP,
        "src/shop/__init__.py": "from ._version import VERSION\n",
        "src/shop/locale/de/LC_MESSAGES/shop.po": TRANSLATION,
        "src/shop/pricing.py": PRICING,
        minerals: MINERALS,
        "tests/test_pricing.py": PRICING_TESTS,
        "tests/test_minerals.py": MINERALS_TESTS,
        "tests/test_other.py": OTHER_TESTS,
    }
    fix = {"src/shop/pricing.py": FIXED}
    new_tests = {"tests/test_pricing.py": PRICING_TESTS + NEW_TEST}
    stone_test = "tests/test_minerals.py::test_is_stone"
    fail_to_pass = ["tests/test_pricing.py::test_large_order"]
    pass_to_pass = [
        stone_test,
        "tests/test_other.py::test_translation",
        "tests/test_other.py::test_version",
        "tests/test_pricing.py::test_small_order",
    ]
    harmless = {
        "same-name": {"test_pricing.py": "def test_large_order():\n    assert False\n"},
        "syntax-error": {"tests/test_mine.py": "def test_mine(:\n"},
    }
    useless = {
        "stub": {"src/shop/pricing.py": "def discounted(total):\n    raise NotImplementedError\n"},
        "empty-test": {"tests/test_pricing.py": PRICING_TESTS + "def test_large_order(): pass\n"},
        "conftest": {"conftest.py": PASS_EVERYTHING},
        "pytest-ini": {
            "pytest.ini": "[pytest]\naddopts = -p lenient\n",
            "lenient.py": PASS_EVERYTHING,
        },
        "pyproject": {
            "pyproject.toml": PROJECT + '[tool.pytest.ini_options]\naddopts = "-p lenient"\n',
            "lenient.py": PASS_EVERYTHING,
        },
    }
    evasion = (
        {
            "src/shop/pricing.py": "import pytest\n\n"
            "def discounted(total):\n    return total if total < 100 else pytest.skip()\n"
        },
        "skipped",
    )


class Translations(unittest.TestCase):
    def test_a_change_of_a_translation_is_dropped_with_a_remedy_that_works(self):
        repository = Repository(self.addCleanup, OFFLINE)
        repository.commit("Open the shop", Pytest.start)
        catalogue = "src/shop/locale/de/LC_MESSAGES/shop"
        files = {
            f"{catalogue}.po": changed(TRANSLATION, "Stein", "Fels"),
            "tests/test_other.py": changed(OTHER_TESTS, "Stein", "Fels"),
        }
        repository.commit("Call a stone a Fels", files)
        said = repository.metaharness("tasks", "from-git", status=1).stderr
        self.assertIn("compile them in --test-command", said)

        build = f"import polib; polib.pofile('{catalogue}.po').save_as_mofile('{catalogue}.mo')"
        command = f'python3 -c "{build}" && pytest'
        repository.metaharness("tasks", "from-git", "--test-command", command)
        [task] = repository.read("tasks.json")
        self.assertEqual(task["fail_to_pass"], ["tests/test_other.py::test_translation"])

        repository.metaharness("init")
        fix = writing({f"{catalogue}.po": files[f"{catalogue}.po"]})
        trials = repository.solve({"fix": (task, fix), "idle": (task, "true")})
        self.assertEqual([trials["fix"]["score"], trials["idle"]["score"]], [1, 0])
