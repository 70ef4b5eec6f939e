"""`make test-versions` runs these with the earlier interface of tokenizers."""

import json

from imagechat_jax.pretrained.tokenizer import Tokenizer

FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
WORDS = ["<s>", "?", "a", "s", "<", ">", "unknown"]
DESCRIPTION = {
    "version": "1.0",
    "added_tokens": [{"id": 0, "content": "<s>", "special": True, **FLAGS}],
    "truncation": {"max_length": 3, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
    "padding": {
        "strategy": {"Fixed": 9},
        "direction": "Right",
        **{"pad_id": 0, "pad_type_id": 0, "pad_token": "<s>"},
    },
    "pre_tokenizer": {"type": "Whitespace"},
    "post_processor": {"type": "BertProcessing", "cls": ["<s>", 0], "sep": ["<s>", 0]},
    "model": {
        "type": "WordLevel",
        "vocab": {word: number for number, word in enumerate(WORDS)},
        "unk_token": "unknown",
    },
}


def test_the_files_padding_and_truncation_are_ignored():
    tokenizer = Tokenizer(json.dumps(DESCRIPTION))
    assert tokenizer.encode_batch(["a <s> a", "\udc80"]) == [[0, 2, 0, 2, 0], [0, 1, 0]]
    assert (tokenizer.special, tokenizer.size) == ({"<s>": 0}, 7)
    assert tokenizer.decode([0, 2, 0]) == "a"


def test_plain_text_holds_no_special_token():
    assert Tokenizer(json.dumps(DESCRIPTION), plain=True).encode("a <s>") == [2, 4, 3, 5]
