"""How much of the machine a build or a fit uses."""

import re
from dataclasses import dataclass, replace

from mboe_core.errors import MboeError
from mboe_core.machine import physical_memory, worker_count

GB = 10**9
MIN_MEMORY = GB
# What a worker holds while it scans or counts a batch, and what a DuckDB thread needs in order to spill.
BYTES_PER_WORKER = 250 * 10**6
# DuckDB cannot spill all of a join. English's 19 million pages fail in 2 GB, and are built in this much for each.
BYTES_PER_PAGE = 400


@dataclass(frozen=True)
class Resources:
    workers: int
    memory: int
    scheduler: str | None = None
    most_memory: int = 0  # what a default may grow to

    @classmethod
    def of(cls, workers: int | None, memory: str | None, scheduler: str | None = None) -> "Resources":
        """By default every core, and a gigabyte for each: at least two, and at most half of the machine's."""
        workers, physical = worker_count(workers), physical_memory()
        limit = _bytes(memory) if memory else max(min(max(workers, 2) * GB, physical // 2), MIN_MEMORY)
        return cls(min(workers, limit // 2 // BYTES_PER_WORKER), limit, scheduler, 0 if memory else physical // 2)

    def for_wiki(self, pages: int) -> "Resources":
        """The largest wikis need more than the default. What the user has set stays."""
        return replace(self, memory=max(self.memory, min(BYTES_PER_PAGE * pages, self.most_memory)))

    @property
    def database_memory(self) -> int:
        """DuckDB's share. The rest is for the workers, the libraries, and what DuckDB does not count."""
        return self.memory * 2 // 5


def _bytes(memory: str) -> int:
    found = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([MGT])(I?)B?\s*", str(memory).upper())
    size = int(float(found[1]) * (1024 if found[3] else 1000) ** ("MGT".index(found[2]) + 2)) if found else 0
    if size < MIN_MEMORY:
        raise MboeError(f"--memory is {memory!r}. Give a size of 1GB or more, with its unit, such as 8GB.")
    return size
