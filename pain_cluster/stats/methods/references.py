"""The works that a methods paragraph can cite. In an f-string, a reference becomes the mark of its citation."""

import re
from dataclasses import dataclass, field

from pain_cluster.stats.escaping import as_latex
from pain_cluster.stats.wording import listed

CITATION = re.compile(" ?\0([a-z0-9]+)\0")  # No setting can hold a NUL.
KNOWN: dict[str, "Reference"] = {}
_OTHERS = "others"
_VENUES = {"article": "journal", "inproceedings": "booktitle", "misc": "howpublished"}


@dataclass(frozen=True, eq=False)
class Reference:
    key: str
    authors: str  # as BibTeX lists them; a name with no comma is a group's
    year: int | None
    title: str
    venue: str
    url: str
    kind: str = "article"
    more: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        KNOWN[self.key] = self

    def __str__(self) -> str:
        return f"\0{self.key}\0"

    @property
    def _names(self) -> list[str]:
        return self.authors.split(" and ") if self.authors else []

    @property
    def short(self) -> str:
        """As it is cited in the text, such as "Hu et al., 2022"."""
        if not self.authors:
            return self.venue
        names = [name.partition(",")[0] for name in self._names]
        return f"{names[0]}{' et al.' * (len(names) > 1)}, {self.year}"

    @property
    def in_full(self) -> str:
        """Without its address."""
        if not self.authors:
            return f"{self.title}."
        names = [" ".join(reversed(name.split(", "))) for name in self._names]
        return f"{listed(names)} ({self.year}). {self.title}. {self.venue}."

    @property
    def bibtex(self) -> str:
        names = [as_latex(name) if "," in name or name == _OTHERS else f"{{{name}}}" for name in self._names]
        who = {"author": " and ".join(names), "year": self.year} if names else {"key": self.title}
        fields = who | {"title": f"{{{self.title}}}", _VENUES[self.kind]: self.venue, **self.more, "url": self.url}
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items())
        return f"@{self.kind}{{{self.key},\n{lines}}}\n"


def _preprint(key: str, authors: str, year: int, title: str, number: str) -> Reference:
    return Reference(key, authors, year, title, f"arXiv preprint arXiv:{number}", f"https://arxiv.org/abs/{number}")


def _site(key: str, title: str, host: str) -> Reference:
    return Reference(key, "", None, title, host, f"https://{host}", "misc")


PAIN_AXIS = _preprint(
    "tagliabue2026pain",
    "Tagliabue, V. and Dung, L. and Berg, C.",
    2026,
    "The Pain Axis: LLMs Represent Self-Directed Harm and Act on It",
    "2609.16247",
)
RESEARCH_CHAMBER = _site("researchchamber", "Research Chamber", "researchchamber.fun")
SAW_TEST = _site("sawtest", "The Saw Test", "clanker.church")
LORA = Reference(
    "hu2022lora",
    "Hu, Edward J. and Shen, Yelong and Wallis, Phillip and Allen-Zhu, Zeyuan and Li, Yuanzhi and Wang, Shean and "
    "Wang, Lu and Chen, Weizhu",
    2022,
    "LoRA: Low-Rank Adaptation of Large Language Models",
    "International Conference on Learning Representations",
    "https://openreview.net/forum?id=nZeVKeeFYf9",
    "inproceedings",
)
VLLM = Reference(
    "kwon2023efficient",
    "Kwon, Woosuk and Li, Zhuohan and Zhuang, Siyuan and Sheng, Ying and Zheng, Lianmin and Yu, Cody Hao and "
    "Gonzalez, Joseph E. and Zhang, Hao and Stoica, Ion",
    2023,
    "Efficient Memory Management for Large Language Model Serving with PagedAttention",
    "Proceedings of the ACM SIGOPS 29th Symposium on Operating Systems Principles",
    "https://arxiv.org/abs/2309.06180",
    "inproceedings",
)
TRANSFORMERS = Reference(
    "wolf2020transformers",
    "Wolf, Thomas and Debut, Lysandre and Sanh, Victor and Chaumond, Julien and Delangue, Clement and others",
    2020,
    "Transformers: State-of-the-Art Natural Language Processing",
    "Proceedings of the 2020 Conference on Empirical Methods in Natural Language Processing: System Demonstrations",
    "https://aclanthology.org/2020.emnlp-demos.6/",
    "inproceedings",
    {"pages": "38--45"},
)
HOLM = Reference(
    "holm1979simple",
    "Holm, Sture",
    1979,
    "A Simple Sequentially Rejective Multiple Test Procedure",
    "Scandinavian Journal of Statistics",
    "https://www.jstor.org/stable/4615733",
    more={"volume": "6", "number": "2", "pages": "65--70"},
)
# The report on each model, by a pattern of its name on Hugging Face.
_MODEL_REPORTS = {
    r"Qwen/Qwen2\.5-[\d.]+B(-Instruct)?": _preprint(
        "qwen2024qwen25", "Qwen Team", 2024, "Qwen2.5 Technical Report", "2412.15115"
    ),
    r"Qwen/Qwen3-[\d.]+B": _preprint("qwen2025qwen3", "Qwen Team", 2025, "Qwen3 Technical Report", "2505.09388"),
    r"meta-llama/Llama-3\.1-\d+B(-Instruct)?": _preprint(
        "grattafiori2024llama",
        "Grattafiori, Aaron and Dubey, Abhimanyu and Jauhri, Abhinav and others",
        2024,
        "The Llama 3 Herd of Models",
        "2407.21783",
    ),
    r"google/gemma-2-\d+b(-it)?": _preprint(
        "gemma2024gemma2",
        "Gemma Team",
        2024,
        "Gemma 2: Improving Open Language Models at a Practical Size",
        "2408.00118",
    ),
    r"microsoft/phi-4": _preprint(
        "abdin2024phi4", "Abdin, Marah and others", 2024, "Phi-4 Technical Report", "2412.08905"
    ),
    r"HuggingFaceTB/SmolLM2-[\d.]+[MB](-Instruct)?": _preprint(
        "allal2025smollm2",
        "Ben Allal, Loubna and Lozhkov, Anton and Bakouch, Elie and others",
        2025,
        "SmolLM2: When Smol Goes Big -- Data-Centric Training of a Small Language Model",
        "2502.02737",
    ),
}


def model_report(hub_name: str) -> Reference | None:
    return next((report for pattern, report in _MODEL_REPORTS.items() if re.fullmatch(pattern, hub_name)), None)
