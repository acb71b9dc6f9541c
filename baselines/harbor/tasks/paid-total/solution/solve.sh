#!/bin/bash
awk -F';' '$3 == "settled" { sum += $4 } END { printf "%.2f\n", sum }' invoices.csv >answer.txt
