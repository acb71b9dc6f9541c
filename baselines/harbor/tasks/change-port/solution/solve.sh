#!/bin/bash
sed -i '/^\[web\]/,$ s/^listen_on = .*/listen_on = 9090/' service.ini
