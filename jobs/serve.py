"""Serves the pages of some runs, and follows those that are still going.

examples:
  python -m jobs.serve runs=[outputs]
  python -m jobs.serve runs=[outputs/my-run,paper.jsonl.gz] port=8080

settings:
  runs=[...]   run folders, folders that hold runs, and logs in the paper's format; none by default
  port=N       8000 by default; 0 takes any free port
  host=ADDRESS 127.0.0.1 by default. The pages have no login, so anyone who can reach another address sees them.
"""

from dataclasses import dataclass, field

from jobs import command
from pain_cluster.errors import require


@dataclass
class ServeConfig:
    runs: list[str] = field(default_factory=list)
    port: int = 8000
    host: str = "127.0.0.1"

    def __post_init__(self) -> None:
        require(0 <= self.port <= 65535, "port must be from 0 to 65535.")
        require(self.host.strip(), "host is empty. Give an address, such as 127.0.0.1.")


def serve(config: ServeConfig) -> None:
    from pain_cluster.web import server

    server.serve(server.create_app(config.runs), config.host, config.port)


if __name__ == "__main__":
    command.run("serve", __doc__, ServeConfig, "__main__:serve")
