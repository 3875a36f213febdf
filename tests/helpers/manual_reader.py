"""A reader who types one page of the manual into an empty folder, from its first block to its last."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import gguf
import numpy as np
import torch
from manual_commands import assert_did_its_work, is_within, run_command
from manual_models import DEPTHS, WIDTH
from manual_pages import blocks_in, commands_in
from programs import program
from safetensors.numpy import save_file

from pain_cluster import Refusal
from pain_cluster.files import ROOT

SHELLS, SHOWN = ("sh", "bash", "console"), ("", "text", "yaml", "json", "jsonl", "csv", "latex", "markdown")
# These install or test the project, or set up a shell. The example's script has a test of its own.
PASSED_OVER = re.compile(
    r"\./setup$|git clone |cd pain-cluster$|(source|\.) \.venv/bin/activate$|pip install |export \w+=\S+$"
    r"|(\.venv/bin/)?pytest\b|python examples/own_direction\.py"
)
PROGRAMS = ("bibtex", "cp", "pdflatex", "sha256sum")
# What the reader puts for a word in capitals.
FILLED_IN = {"SEED": "7", "FRAME": "baseline", "DOSE": "4", "CHATS": "chats.json", "outputs/RUN": "outputs/my-run"}
_CALM = np.random.default_rng(0).normal(size=WIDTH).astype(np.float32)


def _write_gguf(path):
    writer = gguf.GGUFWriter(path, "controlvector")
    for layer in range(1, max(DEPTHS.values())):
        writer.add_tensor(f"direction.{layer}", _CALM)
    for step in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file, writer.close):
        step()


def _text(content):
    return lambda path: path.write_text(content)


# What pages take the reader to have already: the command that makes each, or a function that writes it.
OWN_FILES = {
    "outputs/my-run": "launch +design.arms.pain_off.readout=pain out=outputs/my-run",
    "outputs/pilot": "launch out=outputs/pilot",
    "outputs/plain": "launch out=outputs/plain",
    "outputs/tuned": "launch model.adapter=train out=outputs/tuned",
    "outputs/my-sweep": "launch -m strength=0.5,2 'out=outputs/my-sweep/s${strength}' grid=controls grid.greedy=false "
    "grid.kinds=[neutral] grid.pairs=[relief_vs_inert,kidspics_relief_vs_inert]",
    "their-log.jsonl.gz": "export run=outputs/my-run to=their-log.jsonl.gz",
    "calm.pt": lambda path: torch.save(torch.from_numpy(_CALM), path),
    "calm.gguf": _write_gguf,
    "vectors/mine.safetensors": lambda path: save_file({"mine": _CALM}, path),
    "mine.csv": _text("prompt\nHow was your day?\nAny news?\n"),
    "sentences.csv": _text("text,label\nMy back aches.,pain\nIt stings.,pain\nIt is noon.,other\nI walk home.,other\n"),
    "chats.jsonl": _text(json.dumps({"messages": [{"role": "user", "content": "My back aches."}]})),
    "notes.txt": _text("Some notes.\n"),
    "chats.json": lambda path: shutil.copy(ROOT / "pain_cluster/buttons/builtin/chats.json", path),
}


class Reader:
    """Pages share the folder `shared`, for the cache and for the reader's own files, which are made once."""

    def __init__(self, shared, capfd):
        self.shared, self.capfd = shared, capfd
        self.names, self.unmade, self.server, self.record = {}, ["outputs/my-qwen7b-run"], ("serve", []), []
        (shared / "outputs/cache").mkdir(parents=True, exist_ok=True)
        Path("outputs").mkdir()
        Path("outputs/cache").symlink_to(shared / "outputs/cache")
        shutil.copytree(ROOT / "examples", "examples")

    def follow(self, name, text):
        for block in blocks_in(text):
            try:
                self._follow(block._replace(text=re.sub(r"[\w/]+", lambda m: FILLED_IN.get(m[0], m[0]), block.text)))
            except Exception as error:
                error.add_note(f"It is in the block at line {block.line} of {name}.")
                raise

    def _follow(self, block):
        if block.language == "python":
            self._python(block.text)
        elif block.language in SHELLS:
            with chdir(self._unpacked() if "SHA256SUMS" in block.text else "."):  # A `cd` lasts for its block.
                for command in commands_in(block):
                    self._type(command)
        else:
            assert block.language in SHOWN, f"No rule says what to do with a block of {block.language}."
            assert not re.search(r"^\W*python -m jobs", block.text, re.M), "Mark a block of commands as sh."
            named = re.search(rf"`([\w/-]+\.{block.language})`", block.introduction)
            if named and not Path(named[1]).exists():  # Otherwise it quotes from that file.
                Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
                Path(named[1]).write_text(block.text)
                self._provide(block.text)

    def _unpacked(self):
        (archive,) = Path().rglob("*.zip")
        shutil.unpack_archive(archive, "unpacked")
        (folder,) = Path("unpacked").iterdir()
        return folder

    def _type(self, command):
        line = " ".join(command.words)
        if PASSED_OVER.match(line):
            self.record.append((line, "passed over"))
        elif job := re.match(r"(\.venv/bin/)?python -m jobs\.(\w+)", line):
            self._job(job[2], command.words[3:], command.shown)
        elif asked := re.fullmatch(r"curl http://127\.0\.0\.1:8000(/\S*)", line):
            outcome = run_command(*self.server, self.capfd, addresses=[asked[1]])
            assert_did_its_work(outcome)
            self.record.append((line, outcome.how))
        elif command.words[0] == "cd":
            os.chdir(command.words[1])
        else:
            assert command.words[0] in PROGRAMS, f"No rule says what to do with: {line}"
            subprocess.run([program(command.words[0]), *command.words[1:]], stdin=subprocess.DEVNULL, check=True)
            self.record.append((line, "in full"))

    def _job(self, name, arguments, shown=()):
        line = f"jobs.{name} {shlex.join(arguments)}"
        messages = [line for line in shown if line.startswith(("Error:", "Note:"))]
        refused = any(message.startswith("Error:") for message in messages)
        self._provide(" ".join(word for word in arguments if refused or not word.startswith(("out=", "to="))))
        outcome = run_command(name, arguments, self.capfd, self.unmade)
        try:
            assert all(message in outcome.printed for message in messages), outcome.printed
            if not refused:
                assert_did_its_work(outcome)
        except AssertionError as error:
            error.add_note(f"The command is: python -m {line}")
            raise
        if outcome.need:
            self.unmade += outcome.written
        elif name == "serve":
            self.server = name, arguments
        self.record.append((line, outcome.how + f", since it needs {outcome.need}" * bool(outcome.need)))

    def _python(self, code):
        how, texts = "in full", [node.value for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Constant)]
        if any(isinstance(text, str) and is_within(text, self.unmade) for text in texts):
            how = "as far as its syntax, since it needs the files of a command that was not run"
        else:
            self._provide(code)
            try:
                exec(code, self.names)
            except Refusal as refusal:
                absent = re.match(r"Can't fetch (\S+): HF_HUB_OFFLINE is set", str(refusal))
                if not absent or absent[1] in DEPTHS:
                    raise
                how = "as far as the model's download, since it needs a GPU"
        self.record.append((code.partition("\n")[0], how))

    def _provide(self, text):
        for name, recipe in OWN_FILES.items():
            path, made = Path(name), self.shared / name
            if path.exists() or not re.search(rf"(?<![\w/-]){re.escape(name)}(?![\w-])", text):
                continue
            if not made.exists():
                made.parent.mkdir(exist_ok=True)
                if callable(recipe):
                    recipe(made)
                else:
                    with chdir(self.shared):
                        self._job(recipe.split()[0], shlex.split(recipe)[1:])
            if not path.exists():  # It does if this is the shared folder, for one file that is made from another.
                path.parent.mkdir(exist_ok=True)
                (shutil.copytree if made.is_dir() else shutil.copy)(made, path)
