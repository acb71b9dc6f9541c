#!/usr/bin/env bash
# Sets up a local timesheet to try the tool on.
set -e
mkdir local
cp sample.csv local/hours.csv
echo "Try: python3 -m timesheet local/hours.csv"
