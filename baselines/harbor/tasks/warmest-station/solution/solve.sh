#!/bin/bash
awk '{ print ($2 == "F" ? ($1 - 32) * 5 / 9 : $1), $3 }' readings.txt | sort -rn | awk 'NR == 1 { print $2 }' >answer.txt
