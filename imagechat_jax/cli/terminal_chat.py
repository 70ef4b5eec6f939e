"""A conversation at a terminal: streamed replies, and commands that begin with a slash."""

import contextlib
import os
import shlex
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable

from imagechat_jax.cli import common, narrate, profile
from imagechat_jax.conversation.conversation import Conversation
from imagechat_jax.conversation.profile import Profile
from imagechat_jax.core import storage
from imagechat_jax.errors import UserError
from imagechat_jax.text.styles import short_name

_HELP = """\
/style WORDS   change the style, or drop it
/styles TEXT   list the styles, or those that hold the text
/photo FILE    turn to another photo
/question      have a question put to you
/story         hear the photo's story
/again         get another reply in place of the last
/interests     see what has been learned about you
/forget WORDS  drop one of those
/save FILE     keep the talk there from now on; --talk=FILE reopens it
/quit          end the chat, as an empty line does"""
_RECALLED_TURNS = 6


class TerminalChat:
    """Keeps the talk and the profile in their files, if it has any, after every turn."""

    def __init__(self, talk: Conversation, talk_file: str | None, profile_file: str | None) -> None:
        self._talk, self._talk_file, self._profile_file = talk, talk_file, profile_file
        self._kept = talk.profile
        self._commands: dict[str, Callable[[str], None]] = {
            "/style": self._style,
            "/styles": self._styles,
            "/photo": self._photo,
            "/question": lambda _: print(narrate.numbered(talk.question())),
            "/story": lambda _: self._show([talk.narrate().text or narrate.NO_STORY]),
            "/again": lambda _: self._show([talk.retry().text]),
            "/interests": lambda _: print(profile.described(talk.profile)),
            "/forget": self._forget,
            "/save": self._save,
            "/help": lambda _: print(_HELP),
        }

    def run(self, message: str | None) -> None:
        """Goes on until an empty line. The model starts, unless it has had the last word."""
        print("Type to answer, or /help. Ctrl-C stops a reply. An empty line ends the chat.")
        history = self._talk.history
        for turn in history[-_RECALLED_TURNS:]:
            speaker = "You" if turn.speaker == "user" else turn.style or "Model"
            print(f"{speaker}: {turn.text or '(another photo)'}")
        if message or not history or history[-1].speaker == "user":
            self._show(self._talk.stream(message))
        self.keep()
        while (typed := common.ask("You: ")) not in ("", "/quit"):
            try:
                self._take(typed)
                self.keep()
            except UserError as error:
                print(error, file=sys.stderr)

    def keep(self) -> None:
        if self._profile_file:
            if (
                self._talk.profile != self._kept
                or not storage.user_path(self._profile_file).exists()
            ):
                self._talk.profile.save(self._profile_file)
            # Its owner may have edited it meanwhile.
            self._talk.profile = self._kept = Profile.load(self._profile_file)
        if self._talk_file:
            self._talk.save(self._talk_file)

    def _take(self, typed: str) -> None:
        name, _, rest = typed.partition(" ")
        if not typed.startswith("/"):
            known = self._talk.profile.interests
            self._show(self._talk.stream(typed))
            if new := [words for words in self._talk.profile.interests if words not in known]:
                print(f"(Noted: {', '.join(new)}. /forget drops it.)")
        elif name.lower() not in self._commands:
            raise UserError(f"There is no command {name}. /help lists them.")
        else:
            try:
                self._commands[name.lower()](rest.strip())
            except KeyboardInterrupt:
                print(" (stopped)")

    def _show(self, pieces: Iterable[str]) -> None:
        start = f"{self._talk.style or 'Model'}: "
        try:
            for piece in pieces:
                print(start + piece, end="", flush=True)
                start = ""
        except KeyboardInterrupt:
            print(" (stopped)", end="")
        finally:
            print()

    def _style(self, words: str) -> None:
        self._talk.style = words
        print(f"The style is now {self._talk.style or 'plain'}.")

    def _styles(self, text: str) -> None:
        found = [style for style in self._talk.styles if text.casefold() in style.casefold()]
        width = shutil.get_terminal_size().columns
        print(textwrap.fill(", ".join(map(short_name, found)), width) or "There are none.")

    def _photo(self, typed: str) -> None:
        self._talk.show(_file_name(typed, "/photo"))
        self._show(self._talk.stream())

    def _forget(self, words: str) -> None:
        self._talk.profile = profile.forgotten(self._talk.profile, words)
        print(f"Forgot {words}.")

    def _save(self, typed: str) -> None:
        name = self._talk_file if self._talk_file and not typed else _file_name(typed, "/save")
        if name != self._talk_file and storage.user_path(name).exists():
            raise UserError(f"{name} exists. Name a new file.")
        self._talk.save(name)
        self._talk_file = name
        print(f"The talk is kept in {name}. Reopen it with --talk={shlex.quote(name)}.")


def _file_name(typed: str, command: str) -> str:
    """Takes a name as it is typed, or as a terminal quotes a file that is dropped on it."""
    if not typed:
        raise UserError(f"Name a file: {command} FILE")
    with contextlib.suppress(ValueError):
        if not os.path.exists(typed) and len(words := shlex.split(typed)) == 1:
            return words[0]
    return typed
