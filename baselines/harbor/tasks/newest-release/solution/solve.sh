#!/bin/bash
awk '$2 == "stable" { print $1 }' releases.txt | sort -V | tail -n 1 >answer.txt
