#!/bin/bash
tail -n +2 requests.txt | cut -d'|' -f3 | sort | uniq -c | sort -rn | awk 'NR == 1 { print $2 }' >answer.txt
