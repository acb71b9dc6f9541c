#!/bin/bash
tail -n 1 note.txt | base64 -d | tr 'A-Za-z' 'N-ZA-Mn-za-m' >answer.txt
