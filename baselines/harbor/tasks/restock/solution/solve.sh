#!/bin/bash
awk -F: '!/^#/ && $2 < $1 { print $3 }' parts.txt | sort >answer.txt
