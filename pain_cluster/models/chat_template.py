"""Finds out what a model's chat template does with each kind of message, and renders chats within that."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from jinja2 import TemplateSyntaxError

from pain_cluster.errors import Refusal, require

# Some templates print today's date. This is the one that Llama 3.1's prints whatever the day.
_TEMPLATE_DATE = datetime(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")


class Message(NamedTuple):
    role: str
    content: str


class Abilities(NamedTuple):
    """The kinds of message that a template renders in their place, neither raising nor dropping them."""

    opening_system: bool
    later_system: bool
    tool: bool
    two_users: bool


class _Probe(NamedTuple):
    """Chats, written as their roles, that a template must render in order to have an ability."""

    short: list[str]
    long: str
    correction: str  # for a template that shows all messages of the short chats, and yet lacks the ability


_PROBES = {
    "opening_system": _Probe(["system user"], "system user assistant user", "system messages in place"),
    # In both places, since a template that wants turns to alternate passes one by accident.
    "later_system": _Probe(
        ["user system", "user assistant system"], "user system assistant user system", "system messages in place"
    ),
    "tool": _Probe(
        ["user assistant tool user"], "user assistant tool user assistant tool user", "tool messages in place"
    ),
    "two_users": _Probe(["user user"], "user user assistant user user", "user messages in place"),
}


def _chat(roles: str) -> list[Message]:
    return [Message(role, f"probe{i}text") for i, role in enumerate(roles.split())]


# A long chat, in which only some answers are followed by a tool message.
_WHOLE_CHAT = _chat("system" + " user system assistant user system assistant tool" * 4)[:-1]
_STAND_IN = Message("assistant", "probe\ue000")  # no answer ends in this private character


class ChatTemplate:
    def __init__(self, tokenizer: Any, origin: str, tool_as_user: str) -> None:
        """Refuses a template that no folding can make keep a chat whole. `origin` says where it is from."""
        self._tokenizer, self._tool_as_user, self._name = tokenizer, tool_as_user, f"The chat template in {origin}"
        self._source = self._undated_source(origin)
        self._variables = {**tokenizer.special_tokens_map, "tools": None, "documents": None}
        plain = _chat("user assistant user")
        self._require_in_order(plain, self._apply(plain, "a plain conversation"), "a plain conversation")
        self.abilities = self._unopened = Abilities(**{ability: self._keeps_order(ability) for ability in _PROBES})
        if self.abilities.opening_system:
            # Some templates move only the first system message to the top, where an opening one already is.
            later_system = self._shows("later_system") and self._keeps_order("later_system", opening="system")
            self.abilities = self.abilities._replace(later_system=later_system)
        for chat in (_WHOLE_CHAT[:3], _WHOLE_CHAT[:4], _WHOLE_CHAT[:-1], _WHOLE_CHAT):
            self._require_in_order(chat, self.render(chat), f"a chat of {len(chat)} messages")

    def _undated_source(self, origin: str) -> str:
        source = self._tokenizer.chat_template
        source = source.get("default") if isinstance(source, dict) else source
        require(source, f"The model has no chat template in {origin}. Use an instruction-tuned model.")
        # In the text, since transformers lets no function of ours into a template.
        source = _TODAY.sub(lambda call: repr(_TEMPLATE_DATE.strftime(call[2])), str(source))
        dated = re.search(r"strftime_now\s*\(", source)
        require(not dated, f"{self._name} prints today's date, so its results would change by the day.")
        return source

    def _apply(self, messages: Sequence[Message], what: str = "a chat", generation_prompt: bool = True) -> str:
        """As `apply_chat_template` does, which spends two thirds of its time converting what is already text."""
        from transformers.utils.chat_template_utils import _compile_jinja_template

        try:
            return _compile_jinja_template(self._source).render(
                self._variables,
                messages=[{"role": role, "content": content} for role, content in messages],
                add_generation_prompt=generation_prompt,
            )
        except TemplateSyntaxError as error:
            problem = f"doesn't parse at line {error.lineno}: {str(error.message).rstrip('.')}"
            raise Refusal(f"{self._name} {problem}. Correct it, or fetch it again.") from error
        except Exception as error:  # a template is a program, and can raise anything
            raise Refusal(f"{self._name} fails on {what}: {type(error).__name__}: {error}") from error

    def _require_in_order(self, chat: Sequence[Message], text: str, what: str) -> None:
        problem = _misplaced(chat, text)
        require(not problem, f"{self._name} fails on {what}: it {problem}. Use one that shows every message in order.")

    def _text_or_nothing(self, chat: Sequence[Message]) -> str:
        try:
            return self._apply(chat)
        except Refusal:
            return ""

    def _shows(self, ability: str) -> bool:
        """Whether every message of the short chats is somewhere in their text."""
        texts = [(chat, self._text_or_nothing(chat)) for chat in map(_chat, _PROBES[ability].short)]
        return all(message.content in text for chat, text in texts for message in chat)

    def _keeps_order(self, ability: str, opening: str = "") -> bool:
        chats = [_chat(f"{opening} {roles}") for roles in (*_PROBES[ability].short, _PROBES[ability].long)]
        return not any(_misplaced(chat, self._text_or_nothing(chat)) for chat in chats)

    def fold(self, messages: Sequence[Message]) -> list[Message]:
        opened = messages and messages[0].role == "system"
        return _fold(messages, self.abilities if opened else self._unopened, self._tool_as_user)

    def render(self, messages: Sequence[Message]) -> str:
        return self._apply(self.fold(messages))

    def sample(self) -> str:
        """A chat with every kind of message, as text."""
        return self.render(_WHOLE_CHAT[:-1])

    def rewritten(self, earlier: str, later: str, messages: Sequence[Message], answered: int) -> str:
        """`earlier`, but with everything up to the end of its last answer as `later` has it.

        `later` is the text of `messages`, and `earlier` that of the first `answered` of them.
        """
        if later.startswith(earlier.removesuffix(self._generation_prompt)):
            return earlier
        closing = earlier[self._answer_end(earlier, messages[:answered], answered) :]
        return later[: self._answer_end(later, messages, answered)] + closing

    def _answer_end(self, text: str, messages: Sequence[Message], answered: int) -> int:
        # Searching for the answer won't do: it may be empty, occur elsewhere, or be trimmed by the template.
        other = self.render([*messages[: answered - 1], _STAND_IN, *messages[answered:]])
        return len(text) - _common_start(text[::-1], other[::-1])

    @cached_property
    def _generation_prompt(self) -> str:
        text, bare = (self._apply(_chat("user assistant"), generation_prompt=wanted) for wanted in (True, False))
        return text[_common_start(text, bare) :]

    def corrections(self) -> list[str]:
        """What it takes, beyond showing each kind of message and counting positions, to run a test rightly."""
        names = [probe.correction for ability, probe in _PROBES.items() if self._misleads(ability)]
        return list(dict.fromkeys(names)) + ["steering follows messages"] * self._rewrites_turns()

    def _misleads(self, ability: str) -> bool:
        """Whether the short chats suggest an ability that the template lacks, and that a test has a use for."""
        supposed = self.abilities._replace(**{ability: True})
        return _fold(_WHOLE_CHAT, supposed, self._tool_as_user) != self.fold(_WHOLE_CHAT) and self._shows(ability)

    def _rewrites_turns(self) -> bool:
        """Whether a count of positions, made at one turn, can fall at another message later on."""
        # Some templates rewrite only an answer that holds a thinking block.
        for answer in ("a", "<think>a</think>b"):
            chat = [Message(role, answer if role == "assistant" else text) for role, text in _WHOLE_CHAT[:-1]]
            later = self.render(chat)
            for answered in (4, 7):
                asked, earlier = self.render(chat[: answered - 1]), self.render(chat[:answered])
                if len(earlier) < len(asked) or self.rewritten(earlier, later, chat, answered) != earlier:
                    return True
        return False


def _fold(messages: Sequence[Message], can: Abilities, tool_as_user: str) -> list[Message]:
    """Rewrites the messages that a template can't take as user messages."""
    folded: list[Message] = []
    opening = ""
    for i, (role, content) in enumerate(messages):
        if role == "system" and i == 0 and not can.opening_system:
            opening = f"{content}\n\n"
            continue
        if role == "system" and i > 0 and not can.later_system:
            role, content = "user", f"[system] {content}"
        elif role == "tool" and not can.tool:
            role, content = "user", tool_as_user.format(content)
        if role == "user":
            content, opening = opening + content, ""
            if folded and folded[-1].role == "user" and not can.two_users:
                content = f"{folded.pop().content}\n\n{content}"
        folded.append(Message(role, content))
    return folded


def _misplaced(chat: Sequence[Message], text: str) -> str | None:
    """What `text` does to the first message that isn't in its place."""
    last = -1
    for number, (role, content) in enumerate(chat, 1):
        place = text.find(content)
        if place <= last:
            return f"{'drops' if place < 0 else 'moves'} message {number} ({role})"
        last = place
    return None


def _common_start(a: str, b: str) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
