#!/bin/bash
tail -n +2 members.tsv | cut -f2 | tr '[:upper:]' '[:lower:]' | sort -u >answer.txt
