import time


class Cache:
    def __init__(self, ttl=None, clock=time.monotonic, max_size=None):
        self.ttl, self.clock, self.max_size, self.entries = ttl, clock, max_size, {}

    def expire(self):
        if self.ttl is not None:
            oldest = self.clock() - self.ttl
            self.entries = {key: entry for key, entry in self.entries.items() if entry[1] > oldest}

    def put(self, key, value):
        self.entries.pop(key, None)
        self.entries[key] = (value, self.clock())
        if self.max_size is not None and len(self) > self.max_size:
            del self.entries[next(iter(self.entries))]

    def get(self, key):
        self.expire()
        if key not in self.entries:
            return None
        self.entries[key] = self.entries.pop(key)
        return self.entries[key][0]

    def __len__(self):
        self.expire()
        return len(self.entries)
