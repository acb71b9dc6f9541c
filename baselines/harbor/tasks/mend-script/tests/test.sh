#!/bin/bash
if [ "$(bash sum.sh 3 4 10)" = 17 ] && [ "$(bash sum.sh 5 -7)" = -2 ]; then
  reward=1
else
  reward=0
fi
echo $reward >/logs/verifier/reward.txt
