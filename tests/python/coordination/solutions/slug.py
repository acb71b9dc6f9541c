import itertools
import re


def slugify(title, max_length=None, taken=()):
    def ending_in(ending):
        words = re.findall(r"[a-z0-9]+", title.lower())
        room = len(title) if max_length is None else max_length - len(ending)
        while len(words) > 1 and len("-".join(words)) > room:
            words.pop()
        return "-".join(words)[:room] + ending

    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    return next(slug for slug in map(ending_in, endings) if slug not in taken)
