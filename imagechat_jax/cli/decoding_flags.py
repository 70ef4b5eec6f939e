"""The --decoding.x flags, which change how a generative model searches."""

from typing import Any

from absl import flags

_FLAGS: dict[str, tuple[Any, str]] = {
    "method": (flags.DEFINE_string, "beam, greedy or sample."),
    "width": (flags.DEFINE_integer, "The number of beams or samples."),
    "max_length": (flags.DEFINE_integer, "The most tokens in a reply."),
    "min_length": (flags.DEFINE_integer, "The fewest tokens in a reply."),
    "block_ngram": (flags.DEFINE_integer, "No n-gram of this size repeats; 0 is off."),
    "block_context_ngram": (flags.DEFINE_integer, "None of this size is copied; 0 is off."),
    "length_penalty": (flags.DEFINE_float, "Higher favours longer replies."),
    "top_k": (flags.DEFINE_integer, "Sample among this many tokens; 0 is off."),
    "top_p": (flags.DEFINE_float, "Sample among the tokens that hold this probability."),
    "temperature": (flags.DEFINE_float, "Lower makes samples safer."),
    "guidance": (flags.DEFINE_float, "Favours words that the context makes likelier; 0 is off."),
    "repeat_penalty": (flags.DEFINE_float, "Lowers the odds of using a word again; 0 is off."),
    "seed": (flags.DEFINE_integer, "The seed for sampling."),
}


def define(values: flags.FlagValues) -> None:
    for name, (define_flag, summary) in _FLAGS.items():
        define_flag(f"decoding.{name}", None, summary, flag_values=values)


def given(values: flags.FlagValues) -> dict[str, Any]:
    found = {name: values[f"decoding.{name}"].value for name in _FLAGS}
    return {name: value for name, value in found.items() if value is not None}
