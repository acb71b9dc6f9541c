#!/bin/bash
awk '{ last[$1] = $2 } END { for (job in last) count += last[job] != "exit=0"; print count }' attempts.txt >answer.txt
