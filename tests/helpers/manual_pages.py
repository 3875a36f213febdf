"""The pages of the manual, and the blocks of code and the links in them."""

import re
import shlex
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

from pain_cluster.files import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


class Block(NamedTuple):
    language: str
    text: str
    line: int  # of its opening fence, from 1
    introduction: str  # the paragraph just before it


class Command(NamedTuple):
    words: list[str]
    shown: list[str]  # what a `console` block shows it printing


def _tokens(text):
    return MarkdownIt("commonmark").enable("table").parse(text)


def blocks_in(text):
    blocks, introduction = [], ""
    for token in _tokens(text):
        if token.type == "inline":
            introduction = token.content
        elif token.type in ("fence", "code_block"):
            blocks.append(Block(token.info.strip(), token.content, token.map[0] + 1, introduction))
            introduction = ""
    return blocks


def commands_in(block):
    """Each side of an `&&` is a command. In a `console` block, the commands are the lines that start with `$`."""
    commands = []
    for line in block.text.replace("\\\n", " ").splitlines():
        if block.language == "console" and not line.startswith("$ "):
            commands[-1].shown.append(line)
            continue
        for part in line.removeprefix("$ ").split(" && "):
            if words := shlex.split(part, comments=True):
                commands.append(Command(words, []))
    return commands


def changed_by_the_shell(block):
    """The settings in it that lack the quotes to reach a command as they stand, in bash or in zsh."""
    typed = block.text.replace("\\\n", " ").splitlines()
    lines = [line for line in typed if "-m jobs." in line and (block.language != "console" or line.startswith("$ "))]
    bare = [re.sub(r"""'[^']*'|"[^"$`]*"| #.*""", "", line.partition("-m jobs.")[2]) for line in lines]
    return [word for line in bare for word in line.split() if word != "&&" and re.search(r"[][{}()$*?<>|;&`]", word)]


def _inline(tokens):
    return [child for token in tokens for child in token.children or ()]


def links_in(text):
    """The addresses of its links and images."""
    kinds = {"link_open": "href", "image": "src"}
    return [token.attrs[kinds[token.type]] for token in _inline(_tokens(text)) if token.type in kinds]


def anchors_in(text):
    """As GitHub names its headings."""
    tokens, anchors, names = _tokens(text), set(), []
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            words = "".join(part.content for part in heading.children if part.type in ("text", "code_inline"))
            name = re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-")
            anchors.add(f"{name}-{names.count(name)}" if name in names else name)
            names.append(name)
    return anchors
