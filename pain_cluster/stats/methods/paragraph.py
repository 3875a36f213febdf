"""A methods paragraph: putting its sentences together, and writing it as Markdown, LaTeX and BibTeX."""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from pain_cluster.stats.escaping import as_latex, as_markdown
from pain_cluster.stats.methods.references import CITATION, KNOWN, Reference
from pain_cluster.stats.wording import printable

Subject = TypeVar("Subject")


@dataclass(frozen=True)
class MethodsParagraph:
    sentences: Sequence[str]  # with the marks of their citations

    @property
    def pieces(self) -> list[tuple[str, Reference | None]]:
        """Each stretch of text, with the reference that is cited after it."""
        parts = CITATION.split(" ".join(self.sentences))
        return [(printable(text), KNOWN.get(key)) for text, key in zip(parts[::2], [*parts[1::2], ""], strict=True)]

    @property
    def references(self) -> list[Reference]:
        return sorted({cited for _, cited in self.pieces if cited}, key=lambda cited: cited.authors or cited.title)

    def text(self, escape: Callable[[str], str] = str) -> str:
        return "".join(escape(text) + (f" ({cited.short})" if cited else "") for text, cited in self.pieces)

    def markdown(self) -> str:
        works = "".join(f"- {cited.in_full} <{cited.url}>\n" for cited in self.references)
        return f"{self.text(as_markdown)}\n\n**References**\n\n{works}"

    def latex(self) -> str:
        """For `\\input`. It needs no package, and uses natbib's citations where that is loaded."""
        text = "".join(as_latex(text) + (f"~\\citep{{{cited.key}}}" if cited else "") for text, cited in self.pieces)
        lines = textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)
        return f"\\providecommand{{\\citep}}{{\\cite}}%\n{lines}\n"

    def bibtex(self) -> str:
        return "\n".join(cited.bibtex for cited in self.references)


@dataclass(frozen=True)
class MethodsFile:
    """Calling it gives the file's content. The Method page takes the same `paragraph` from it."""

    paragraph: Callable[[], MethodsParagraph]
    form: Callable[[MethodsParagraph], str]

    def __call__(self) -> bytes:
        return self.form(self.paragraph()).encode()


def methods_files(write: Callable[[], MethodsParagraph], prefix: str = "") -> dict[str, MethodsFile]:
    """The paragraph is written once, when the first of them is wanted."""
    once, kind = cache(write), MethodsParagraph
    forms = {"methods.md": kind.markdown, "methods.tex": kind.latex, "references.bib": kind.bibtex}
    return {f"manuscript/{prefix}{name}": MethodsFile(once, form) for name, form in forms.items()}


def said_once(clauses: Mapping[Subject, Iterable[str]], which: Callable[[list[Subject]], str]) -> list[str]:
    """Makes sentences of the clauses that hold for each subject, such as a study.

    A clause that holds for them all stands alone. Any other opens with `which` of them it holds for.
    """
    holders: dict[str, list[Subject]] = {}
    for subject, own in clauses.items():
        for clause in dict.fromkeys(own):
            holders.setdefault(clause, []).append(subject)
    whole = [clause if len(some) == len(clauses) else f"{which(some)}, {clause}" for clause, some in holders.items()]
    return [f"{clause[0].upper()}{clause[1:]}." for clause in whole]


def quoted(text: object) -> str:
    return f"“{printable(str(text))}”"


def either(words: Iterable[object]) -> str:
    *first, last = map(str, words)
    return f"{', '.join(first)} or {last}" if first else last
