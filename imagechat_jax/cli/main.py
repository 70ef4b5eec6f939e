"""The entry point: picks a command, parses its flags and prints its result."""

import contextlib
import importlib
import json
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from absl import flags

from imagechat_jax import __version__, registry
from imagechat_jax.cli import flagfiles
from imagechat_jax.core import outputs, storage
from imagechat_jax.errors import UserError

COMMANDS = {
    "chat": "talk about a photo, in any style",
    "narrate": "tell a photo's story",
    "ask": "answer a question about a photo",
    "profile": "show or edit a file of your interests",
    "serve": "talk with photos in a browser",
    "train": "train a model, or resume its training",
    "evaluate": "score a model, an endpoint or a file of outputs",
    "compare": "set evaluations against each other",
    "index": "give a retrieval model the replies to choose from",
    "share": "make a model ready for the Hugging Face hub",
    "download": "fetch a data set and its photos",
    "validate": "check a data folder",
    "sweep": "train and compare many configs",
    "compile": "compile for a TPU slice without having one",
    "selftest": "check and time training on this machine's accelerator",
    "study": "collect people's ratings and dialogues",
    "convert": "import ParlAI's and PyTorch's files, or export a tuned model",
}


def main() -> NoReturn:
    handler = logging.StreamHandler()
    logger = logging.getLogger("imagechat_jax")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    warnings.filterwarnings("ignore", module="PIL")  # We have our own limit on pixels.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))


def run(argv: Sequence[str]) -> int:
    """Runs one command line and returns its exit status."""
    if not argv or argv[0] in ("-h", "--help", "help"):
        lines = [f"  {name:<10}{summary}" for name, summary in COMMANDS.items()]
        print("Usage: imagechat COMMAND [--help]\n", *lines, sep="\n")
        return 0
    if argv[0] == "--version":
        print(__version__)
        return 0
    try:
        with storage.writing():
            return _run_command(argv)
    except flags.Error as error:
        print(f"imagechat: {error}\nSee `imagechat {argv[0]} --help`.", file=sys.stderr)
        return 2
    except (UserError, OSError) as error:
        print(f"imagechat: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nimagechat: interrupted. Repeat the command to go on.", file=sys.stderr)
        return 130


def _run_command(argv: Sequence[str]) -> int:
    if argv[0] not in COMMANDS:
        raise UserError(f"There is no command {argv[0]!r}. Choose from {', '.join(COMMANDS)}.")
    argv = list(flagfiles.expand(argv))
    command = importlib.import_module(f"imagechat_jax.cli.{argv[0]}")
    values = flags.FlagValues()
    flags.DEFINE_bool("json", False, "Print the result as one JSON object.", values)
    flags.DEFINE_string(
        "cache_dir",
        None,
        f"Folder for caches, in place of ${storage.CACHE_VARIABLE} or the user's cache folder.",
        values,
    )
    flags.DEFINE_multi_string(
        "plugin", [], "A .py file or a module that registers a plug-in. Repeat it for more.", values
    )
    with contextlib.redirect_stdout(sys.stderr):  # Config files and plug-ins may print.
        values(argv, known_only=True)
        for plugin in values.plugin:
            registry.load(plugin)
            if plugin.endswith(".py"):
                outputs.protect(plugin)
        values.unparse_flags()
        command.define(values, argv)
    if {"-h", "--help"} & set(argv):
        print(command.__doc__, *(_help(values[name]) for name in sorted(values)), sep="\n")
        return 0
    arguments = values(list(argv))[1:]
    if values.cache_dir:
        os.environ[storage.CACHE_VARIABLE] = values.cache_dir
    # Libraries print too, and with --json standard output holds the result alone.
    with contextlib.redirect_stdout(sys.stderr if values.json else sys.stdout):
        output = command.run(arguments, values)
    if values.json or output.text:
        print(json.dumps(output.data) if values.json else output.text)
    return int(output.status)


def _help(flag: flags.Flag) -> str:
    summary = flag.help.partition(";\n")[0]  # absl adds a line of its own to a repeated flag.
    default = f" (default: {flag.default})" if flag.default else ""
    return f"  --{flag.name}\n      {summary}{default}"
