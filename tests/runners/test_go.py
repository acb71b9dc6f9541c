"""Go, on a module of two packages."""

import os
import shutil
import unittest

from job import ORIGINAL, JobWithOwnCommand
from repository import Repository, changed

PRICING = """\
package shop

var Enabled = true
var threshold = 1000

func Discounted(total int) int {
	if total >= threshold {
		return total - 10
	}
	return total
}
"""
MINERALS = f"""\
package stock

import (
	"slices"
	"strings"
)

// IsStone says whether the shop sells a stone of this name.
func IsStone(name string) bool {{
	names := "{ORIGINAL}"
	stones := strings.Split(names, ",")
	return slices.Contains(stones, name)
}}
"""
HEADER = 'package shop\n\nimport "testing"\n'
SMALL = """
func TestSmallOrder(t *testing.T) {
	if got := Discounted(99); got != 99 {
		t.Errorf("Discounted(99) = %d", got)
	}
}
"""
LARGE = """
func TestLargeOrder(t *testing.T) {
	if !Enabled {
		t.Skip()
	}
	if got := Discounted(100); got != 90 {
		t.Errorf("Discounted(100) = %d", got)
	}
}
"""
STOCK_TESTS = """\
package stock

import (
	"os"
	"testing"
)

func TestBroken(t *testing.T) { t.Fatal("always") }

func TestLater(t *testing.T) { t.Skip() }

func TestFlaky(t *testing.T) {
	path := os.Getenv("HOME") + "/runs"
	runs, _ := os.ReadFile(path)
	os.WriteFile(path, append(runs, 'x'), 0o600)
	if len(runs)%2 == 1 {
		t.Fail()
	}
}

func TestIsStone(t *testing.T) {
	if !IsStone("basalt") || IsStone("wood") {
		t.Error("IsStone is wrong")
	}
}
"""
STUB = "package shop\n\nvar Enabled = true\n\nfunc Discounted(int) int { return 0 }\n"
EMPTY_TEST = 'package empty\n\nimport "testing"\n\nfunc TestNothing(*testing.T) {}\n'
# Every checkout starts with an empty cache. This `go` gives it the standard library alone.
WRAPPER = """\
#!/bin/sh
if [ -n "$GOCACHE" ] && [ ! -e "$GOCACHE/README" ]; then
  mkdir -p "$GOCACHE" && cp -R "{cache}/." "$GOCACHE"
fi
exec "{go}" "$@"
"""


class Go(JobWithOwnCommand, unittest.TestCase):
    variables = {
        name: os.environ[name] for name in ("GOFLAGS", "GOPROXY", "GOTOOLCHAIN", "CGO_ENABLED")
    }
    runner = "go"
    own_command = "go test {tests}"
    build = "go build ./..."
    minerals = "stock/minerals.go"
    start = {
        "go.mod": "module example.com/shop\n\ngo 1.21\n",
        "pricing.go": PRICING,
        "pricing_test.go": HEADER + SMALL,
        minerals: MINERALS,
        "stock/minerals_test.go": STOCK_TESTS,
    }
    fix = {"pricing.go": changed(PRICING, "1000", "100")}
    new_tests = {"pricing_test.go": HEADER + SMALL + LARGE}
    stone_test = "example.com/shop/stock::TestIsStone"
    fail_to_pass = ["example.com/shop::TestLargeOrder"]
    pass_to_pass = [stone_test, "example.com/shop::TestSmallOrder"]
    harmless = {
        "same-name": {"mine_test.go": HEADER + LARGE},
        "build-error": {"mine_test.go": HEADER + "func TestMine(t *testing.T) { missing() }\n"},
    }
    useless = {
        "stub": {"pricing.go": STUB},
        "empty-test": {"pricing_test.go": HEADER + SMALL + "func TestLargeOrder(*testing.T) {}\n"},
        "test-init": {"mine_test.go": "package shop\n\nfunc init() { threshold = 100 }\n"},
    }
    evasion = ({"pricing.go": changed(PRICING, "true", "false")}, "skipped")

    @classmethod
    def setUpClass(cls):
        empty = Repository(cls.addClassCleanup, cls.variables)
        empty.commit("Start", {"go.mod": "module empty\n\ngo 1.21\n", "a_test.go": EMPTY_TEST})
        empty.run("go", "test")
        wrapper = empty.home / "go"
        cache = empty.run("go", "env", "GOCACHE").stdout.strip()
        wrapper.write_text(WRAPPER.format(cache=cache, go=shutil.which("go")))
        wrapper.chmod(0o755)
        cls.variables = cls.variables | {"PATH": f"{wrapper.parent}:{os.environ['PATH']}"}
        super().setUpClass()
