"""Sends prompt.txt and the ticket on stdin to the model, and prints the reply.

metaharness sets the variables. They lead to its gateway, which holds the real key.
"""

import json
import os
import sys
import urllib.request
from pathlib import Path

messages = [
    {"role": "system", "content": Path("prompt.txt").read_text(encoding="utf-8")},
    {"role": "user", "content": sys.stdin.read()},
]
request = urllib.request.Request(
    f"{os.environ['OPENAI_BASE_URL']}/chat/completions",
    json.dumps({"model": os.environ["METAHARNESS_MODEL"], "messages": messages}).encode(),
    {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"},
)
with urllib.request.urlopen(request) as response:
    print(json.load(response)["choices"][0]["message"]["content"] or "")
