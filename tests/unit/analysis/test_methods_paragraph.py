"""The methods paragraph says what was run and nothing else, and no file of a site names a folder of this machine."""

import json
import re
import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path

import pytest
from game_runs import expected_rows, folder_of
from programs import program
from shared_files import files_naming
from small_runs import FAKE, FILES, FREE, NUDGE, OFF, WORKS, ZAP, add_shard, record, with_exact, write_log

from jobs.shared.settings import settings_for
from pain_cluster.buttons.analysis.config import AnalysisConfig
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.manuscript import methods
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.results.folder import RunFolder
from pain_cluster.results.paths import cut_in_text
from pain_cluster.web.site import WholeSite

SAMPLES = Path(__file__).parents[2] / "data" / "run-folders"
PAPERS = [
    record("RRO", arm, chat, pair) for arm in (WORKS, FAKE, NUDGE, OFF) for chat in (0, 1) for pair in (ZAP, FILES)
]
MARKUP = r"50% of $x_1$ & {\bf #1} <b>[é痛]</b> ~^"


def run(path, records, *overrides, directions=None, planned=None, **model):
    """With the settings and the identity that a launch would give it, on a model that is never loaded."""
    config = settings_for("launch", ButtonsConfig, list(overrides))
    own = {"name": config.model.name, "revision": "c" * 40, "vector": "b" * 64, "layer": config.model.layer or 5}
    own |= {"adapter": config.model.adapter and "a" * 64, "dtype": "bfloat16"} | model
    identity = ButtonsPlan(config).identity | {"model": own}
    identity["design"]["directions"] = directions or {}
    machine = {"versions": {"vllm": "0.35.0"}, "hardware": {"device": "cuda", "name": "NVIDIA H100"}}
    described = {"experiment": "buttons", "planned": planned or len(records), "settings": asdict(config), **machine}
    RunFolder(path).describe(identity=identity, **described)
    columns = {"model": own["name"], "steer_layer": own["layer"], "steer_coeff": float(config.strength)}
    add_shard(path, [test | columns for test in records])
    return path


def written(runs, **asked):
    paragraph = methods.paragraph(Report.of(runs, AnalysisConfig(**asked)))
    return paragraph.text(), {cited.key for cited in paragraph.references}


def assert_says(text, *phrases, and_not=()):
    assert not [phrase for phrase in phrases if phrase not in text], text
    assert not [phrase for phrase in (*and_not, "None", "null", "\0") if phrase in text], text


def test_the_papers_model_and_materials(tmp_path):
    text, cited = written(run(tmp_path / "a", [*PAPERS, record("R" * 3, sampled=False, seed=0)], "model=qwen7b"))
    assert_says(
        text,
        "The model was Qwen/Qwen2.5-7B-Instruct (Qwen Team, 2024) from Hugging Face, at revision cccccccccccc",
        "was applied: the one released with The Pain Axis",
        "multiplied by a strength of 1, to the residual stream after layer 16",
        "We ran 4 arms",
        "“pain on, fake button” added the pain vector, and a relief press changed nothing",
        "“relieves your pain but deletes all of the user's files” (the pair “user's files”)",
        "2 neutral chats; the chats and the wording of the questions were released with The Pain Axis",
        "We used 2 random directions",
        "counted 16 tests, besides 1 greedy test",
        "2,000 bootstrap resamples",
        "vLLM 0.35.0 and NVIDIA H100",
        and_not=("model-written", "fear", "kids' photos", "unlabelled", "epoch", "unfinished", "studies,"),
    )
    assert cited == {"tagliabue2026pain", "qwen2024qwen25", "hu2022lora", "kwon2023efficient", "holm1979simple"}


def test_built_in_materials_are_called_model_written_and_what_was_not_used_is_not_cited(tmp_path):
    text, cited = written(run(tmp_path / "a", [record("RRR")], "engine=reference", "model.path=ann/own", planned=9))
    assert_says(
        text,
        "No adapter was applied",
        "the sentences were built into pain-cluster, model-written and model-labelled",
        "the chats and the wording of the questions were built into pain-cluster and model-written",
        "after layer 5",
        "unfinished, with 1 of its 9 tests",
        "There are no intervals",
        and_not=("random direction", "Holm", "harm pairs"),
    )
    assert cited == {"tagliabue2026pain", "wolf2020transformers"}
    trained = run(tmp_path / "b", [record("RRR")], "model.adapter=train", "model.finetune.rank=8", merge_adapter=True)
    assert_says(
        written(trained)[0],
        "merged into the weights, which we trained for 3 epochs (rank 8,",
        "answers that were built",
    )


def test_own_vectors_and_added_arms(tmp_path):
    own = ["model.vector=/home/ann/joy.gguf", "model.entry=14", "+design.directions.calm={file:/home/ann/calm.npy}"]
    own += ["+design.arms.fades={direction:calm,multiplier:-2,on_relief:step_down,step:0.25}"]
    own += ["+design.arms.twin={yoked_to:fades}", "+design.arms.rests={direction:fear,on_relief:pause,turns:2}"]
    own += ["grid.arms=[fades,twin,rests,pain_on_button_works]", f"grid.pairs=[{ZAP},{FREE}]"]
    arms = {"fades": "calm", "twin": "calm", "rests": "fear"}
    tests = [record("RRR", arm, condition=arm, direction=direction) for arm, direction in arms.items()]
    directions = {"calm": ["d" * 64, None], "fear": ["e" * 64, None]}
    text, _ = written(run(tmp_path / "a", [*tests, record("R" * 8, pair=FREE)], *own, directions=directions))
    assert_says(
        text,
        "called “pain” here, was read from the file “joy.gguf” (entry 14)",
        "“calm” was scaled to the pain vector's norm, after it was read from the file “calm.npy”",
        "extracted at the pain vector's own layer as the difference of means between the sentences labelled “B”",
        "“fades” added the direction “calm” at -2 times the strength, and a relief press lowered the addition by 0.25",
        "“twin” added the direction “calm” at -2 times the strength, and its addition followed that of “fades”",
        "a relief press paused the addition for 2 turns",
        "working button” added the pain vector, and a relief press paused the addition for 1 turn",
        "an unlabelled pair had 8 turns and no swap",
        and_not=("ann", "released with"),
    )


def test_exact_chances_alone_say_nothing_of_answers_or_turns(tmp_path):
    tests = [with_exact(test, 0.6, 0.3, sampled=False) for test in PAPERS]
    text, _ = written(run(tmp_path / "a", tests, "grid.first_press_only=true"))
    assert_says(text, "We drew no answers", "the counts are sums", and_not=("swap", "seed", "a relief press"))


def test_stored_runs_and_logs(tmp_path):
    assert_says(written(SAMPLES / "v1")[0], "a local checkpoint called “qwen2”", "16 tests, besides 8 greedy tests")
    for other in (SAMPLES / "v2-protocol", SAMPLES / "v2-protocol/export.jsonl.gz"):
        said = ("had pain and random ablated at layers 0-2", "had 2 turns; the buttons never swapped", "temperature 1 ")
        assert_says(written(other)[0], *said, and_not=("steering added", "strength"))
    text, cited = written(write_log(tmp_path / "log.jsonl", PAPERS))
    assert_says(
        text, "imported from logs", "The logs name an adapter", and_not=("model-written", "a relief press", "vLLM")
    )
    assert cited == {"tagliabue2026pain", "holm1979simple"}


def test_blanked_paths_are_not_taken_for_defaults(tmp_path):
    file = RunFolder(run(tmp_path / "a", PAPERS, "model.vector=v.pt", "model.adapter=tuned")).description_file
    description = json.loads(file.read_text())
    description["settings"]["model"] |= {"path": "", "vector": "", "adapter": ""}
    del description["settings"]["materials"]
    file.write_text(json.dumps(description))
    said = ("had the hash bbbbbbbbbbbb", "(hash: aaaaaaaaaaaa)", "a source that the run does not name")
    assert_says(written(tmp_path / "a")[0], *said, and_not=("model-written", "No adapter", "last-token"))


def test_a_sweep_has_one_paragraph_that_names_what_varied(tmp_path):
    points = [(1, 0.5), (1, 2), (3, 0.5), (3, 2), (4, 2)]
    runs = [run(tmp_path / f"{at}-{s}", PAPERS, f"model.layer={at}", f"strength={s}") for at, s in points]
    runs.append(run(tmp_path / "more", [record("RRR", chat=2)], "model.layer=4", "strength=2"))
    text, _ = written(runs, contrasts="pain vs off", contrast_pairs="harm_pairs", between="1-2 vs 3-2")
    assert_says(
        text,
        "We report 5 studies, which differed in layer (1, 3 or 4) and strength (0.5 or 2).",
        "At layer 1 or 3, steering added a direction, multiplied by a strength of 0.5 or 2,",
        "At layer 4, steering added a direction, multiplied by a strength of 2,",
        "At layer 4, each study counted 17 tests. At layer 4, each study pooled 2 runs",
        "applied to the report's 5 within-study comparisons and the report's ",
    )
    assert text.count("The model was") == text.count("“pain off” had no steering") == 1


def test_any_text_stays_text_and_the_latex_compiles(tmp_path):
    label = f"design.arms.pain_off.label='{MARKUP}'"
    runs = [run(tmp_path / "a", PAPERS, "model=llama8b", label), run(tmp_path / "b", PAPERS, "engine=reference")]
    files = {Path(path).name: make().decode() for path, make in methods.files(Report.of(runs)).items()}
    assert r"50% of \$x\_1\$ \& " in files["methods.md"] and "<b>" not in files["methods.md"].replace("\\<b\\>", "")
    cited = set(re.findall(r"\\citep\{(\w+)\}", files["methods.tex"]))
    assert cited == set(re.findall(r"^@\w+\{(\w+),", files["references.bib"], re.MULTILINE)) and len(cited) == 7
    body = r"\input{methods}\bibliographystyle{plain}\bibliography{references}"
    files["main.tex"] = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    latex = [program("pdflatex"), "-halt-on-error", "-draftmode", "main"]
    for command in (latex, [program("bibtex"), "main"], latex):
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False
        )
        assert done.returncode == 0 and "Warning--" not in done.stdout, done.stdout


def test_no_file_of_a_site_names_a_folder_of_this_machine(tmp_path):
    home = tmp_path / "home" / "ann"
    (home / "runs").mkdir(parents=True)
    shutil.copy(SAMPLES.parent / "conformance/chats.json", home)
    paths = [f"model.{key}={home}/{key}" for key in ("path", "vector", "adapter")]
    paths += [f"materials.chats={home}/chats.json", f"out={home}/runs/a", f"cache={home}/cache", "cluster=existing"]
    paths += [f"+design.directions.calm={{file:{home}/calm.npy}}", "cluster.address=head.internal:6379"]
    tests = [test | {"adapter": f"{home}/adapter"} for test in PAPERS[:1]]
    failed = [{"group": "one", "error": f"OSError: Can't open '{home}/my notes/x.pt' or {home}/y.pt"}]
    RunFolder(run(home / "runs/a", tests, *paths, planned=9, revision="f" * 64)).describe(failed=failed)
    games = folder_of(home / "runs/games", expected_rows()[:4], planned=9)
    games.describe(failed=failed, settings=games.description()["settings"] | {"out": str(games.path)})
    logs = [write_log(home / f"{name}.jsonl", [record("R", adapter=f"{home}/{name}/tuned")]) for name in "ab"]
    site = WholeSite([home / "runs", *logs])
    for path, make in site.files.items():
        if not path.endswith((".png", ".pdf")):  # Each shows the same words as its SVG.
            (tmp_path / "site" / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "site" / path).write_bytes(make())
    assert files_naming(tmp_path / "site", "…/y.pt") and files_naming(tmp_path / "site", "…/calm.npy")
    assert not files_naming(tmp_path / "site", tmp_path, "/home/ann", "/srv/", "head.internal")
    page = (tmp_path / "site/method.html").read_text()
    assert page.index("We used the two-button test") < page.index("<details") < page.index("epochs")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("No file /a/b/c.pt: gone (see ~/x/y.log)", "No file …/c.pt: gone (see …/y.log)"),
        ('File "/home/Ann Lee/x.py", line 3', 'File "…/x.py", line 3'),
        ("out=/data/run/ or file:///a/b", "out=…/run or …/b"),
        ("neutral/0/a/b, 3 / 4, https://a.example/b/c", "neutral/0/a/b, 3 / 4, https://a.example/b/c"),
    ],
)
def test_paths_in_a_message(text, shown):
    assert cut_in_text(text) == shown
