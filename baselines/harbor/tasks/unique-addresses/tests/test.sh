#!/bin/bash
if diff -Z /tests/expected answer.txt; then
  reward=1
else
  reward=0
fi
echo $reward >/logs/verifier/reward.txt
