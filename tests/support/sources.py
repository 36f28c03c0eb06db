"""Helpers for watching what sources read."""


class Unforeseen:
    """Forwards to a source, but is not static, so the next epoch is not read ahead."""

    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return self.inner[index]


def bytes_read():
    with open("/proc/self/io") as file:
        return int(file.read().split()[1])


# For a subprocess: the most memory that it has held, in MB.
PEAK = "int(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0]) // 1000"
