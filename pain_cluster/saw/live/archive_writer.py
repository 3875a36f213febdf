"""Gets every finished run into the archive. A run is a file on disk first, and stays one until the database has it."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pain_cluster.errors import Refusal
from pain_cluster.files import content_hash, write_json
from pain_cluster.saw.live.archive import Archive, ArchivedRun, Unavailable

SPOOL_VERSION = 1
HISTORY = 10
_RETRY_SECONDS = 1.0
_WRITE_SECONDS = 2.0  # that `keep` waits for a database that seems to be up


class ArchiveWriter:
    def __init__(self, archive: Archive, spool: Path, models: list[str], say: Callable[[str], None]) -> None:
        """`recent` is kept for `models`."""
        self.archive, self.say = archive, say
        self.folder = spool / content_hash(archive.name)[:12]  # so that no run goes to another database
        self.trouble: str | None = None
        # Each list is oldest first. It is replaced and never changed, so other threads can read it.
        self.recent: dict[str, list[ArchivedRun]] = {model: [] for model in models}
        self.on_recall: list[Callable[[], None]] = []  # called once `recent` has the database's runs too
        self._waiting: dict[Path, ArchivedRun] = {}
        self._recalled = self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name="writer", daemon=True)

    def start(self) -> None:
        """A database that is down is no reason not to start. One that is of no use is."""
        try:
            self.archive.check()
        except Unavailable as error:
            self._note(str(error))
        for file in sorted(self.folder.glob("*.json")):
            if run := self._read(file):
                self._waiting[file] = run
        self._remember(list(self._waiting.values()))
        if others := sum(file.parent != self.folder for file in self.folder.parent.glob("*/*.json")):
            self.say(f"{others:,} replies in {self.folder.parent} wait for another database=. Serve it to write them.")
        if not self.trouble:
            self._catch_up()
        self._thread.start()

    def _read(self, file: Path) -> ArchivedRun | None:
        try:
            content = json.loads(file.read_bytes())
            if content["format_version"] == SPOOL_VERSION:
                return ArchivedRun.of(content["run"])
            self.say(f"{file} is from a later release, so it is left where it is.")
        except (OSError, ValueError, KeyError, TypeError) as error:
            self.say(f"{file} is damaged ({error!r}), so it is left where it is.")
        return None

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def keep(self, run: ArchivedRun) -> None:
        """Returns when the run is on disk, and in the archive too unless that is down or slow."""
        file = self.folder / f"{run.created_at:%Y%m%d-%H%M%S-%f}-{run.key}.json"
        try:
            write_json(file, {"format_version": SPOOL_VERSION, "run": run.as_json()})
        except Refusal as refusal:
            self.say(f"{refusal} The reply is only in memory until the database has it.")
        with self._changed:
            self._waiting[file] = run
            self._changed.notify_all()
            if not self._changed.wait_for(lambda: self.trouble or file not in self._waiting, _WRITE_SECONDS):
                self._note(f"The database {self.archive.name} is slow to answer.")  # A frozen one gives no error.
        self._remember([run])

    def _remember(self, runs: list[ArchivedRun]) -> None:
        with self._changed:
            for model, known in self.recent.items():
                distinct = {run.key: run for run in (*known, *runs) if run.model == model}
                self.recent[model] = sorted(distinct.values(), key=lambda run: run.created_at)[-HISTORY:]

    def _work(self) -> None:
        while True:
            with self._changed:
                if self.trouble:
                    self._changed.wait_for(lambda: self._closed, _RETRY_SECONDS)
                else:
                    self._changed.wait_for(lambda: self._closed or self._waiting)
                if self._closed:
                    return
            self._catch_up()

    def _catch_up(self) -> None:
        try:
            if not self._recalled:
                for model in self.recent:
                    self._remember(self.archive.runs({"model": model}, limit=HISTORY))
                self._recalled = True
                for callback in self.on_recall:
                    callback()
            rejections = [self._write(file, run) for file, run in self._waiting.copy().items()]
            self._note(next(filter(None, rejections), None))
        except Refusal as refusal:
            self._note(str(refusal))

    def _write(self, file: Path, run: ArchivedRun) -> str | None:
        """Gives the reason if the database rejects this run, which must not hold up the others."""
        try:
            self.archive.add(run)
        except Unavailable:
            raise
        except Refusal as refusal:
            return str(refusal)
        with suppress(OSError):  # a file that stays is harmless: its run is known by its key
            file.unlink()
        with self._changed:
            del self._waiting[file]
            self._changed.notify_all()
        return None

    def _note(self, trouble: str | None) -> None:
        with self._changed:
            if bool(trouble) != bool(self.trouble):
                self.say(f"{trouble} Replies wait in {self.folder}." if trouble else "The database is back.")
            self.trouble = trouble
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        if self._thread.is_alive():
            self._thread.join(_WRITE_SECONDS)
        self.archive.close()
