#!/usr/bin/env bash
# Checks that the code compiles.
set -e
python3 -m py_compile timesheet/__main__.py
echo "The code compiles."
