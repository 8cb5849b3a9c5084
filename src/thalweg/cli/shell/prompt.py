"""The line editor: several lines to a statement, with colours and a history."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import Completer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import completion_is_selected, has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.formatted_text.utils import split_lines
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer

from thalweg.binder.parsing.tokens import tokens
from thalweg.cli.shell.commands import for_history, is_complete
from thalweg.terminal import printable

_STYLES = {
    "keyword": "ansiblue bold",
    "string_const": "ansigreen",
    "numeric_const": "ansimagenta",
    "comment": "ansibrightblack",
}


class _Colours(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        text, done = "".join(map(_drawn, document.text)), 0
        pieces: StyleAndTextTuples = []
        for token in tokens(text.encode(errors="replace").decode()):
            pieces += [("", text[done : token.start]), (_STYLES.get(token.kind, ""), token.text)]
            done = token.end
        return list(split_lines([*pieces, ("", text[done:])])).__getitem__


def _drawn(character: str) -> str:
    """The editor spells out C0 and C1 itself. A mark of direction must stay one character wide."""
    is_direction_mark = character > "\x9f" and printable(character) != character
    return "\N{REPLACEMENT CHARACTER}" if is_direction_mark else character


class _PrivateHistory(FileHistory):
    def store_string(self, string: str) -> None:
        super().store_string(for_history(string.encode(errors="replace").decode()))


def prompt(completer: Completer) -> Callable[[], str]:
    keys = KeyBindings()

    @keys.add("enter", filter=has_focus("DEFAULT_BUFFER") & ~completion_is_selected)
    def run_or_continue(event: KeyPressEvent) -> None:
        if is_complete(event.current_buffer.text.encode(errors="replace").decode()):
            event.current_buffer.validate_and_handle()
        else:
            event.current_buffer.insert_text("\n")

    @keys.add("enter", filter=completion_is_selected)
    def choose(event: KeyPressEvent) -> None:
        event.current_buffer.complete_state = None

    session: PromptSession[str] = PromptSession(
        "thalweg> ",
        multiline=True,
        prompt_continuation="     ... ",
        key_bindings=keys,
        lexer=_Colours(),
        completer=completer,
        complete_while_typing=False,
        complete_in_thread=True,
        history=_history(),
        enable_open_in_editor=True,
        enable_suspend=True,
        tempfile_suffix=".sql",
    )
    return session.prompt


def _history() -> History:
    path = Path(os.environ.get("THALWEG_HISTORY") or "~/.thalweg_history").expanduser()
    try:
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    except OSError:  # a home that cannot be written is no reason to have no shell
        return InMemoryHistory()
    return _PrivateHistory(path)
