#!/usr/bin/env bash
# Runs the tests and shows the end of their output.
set -e
python3 -m unittest discover -s tests 2>&1 | tail -n 20
