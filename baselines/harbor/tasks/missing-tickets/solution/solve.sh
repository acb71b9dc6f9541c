#!/bin/bash
seq -f 'TK-%04g' 40 47 | grep -vxFf tickets.txt >answer.txt
