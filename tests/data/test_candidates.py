import tracemalloc

import numpy as np

from imagechat_jax.data import candidates
from imagechat_jax.data.corpus import from_dialogues
from imagechat_jax.data.dialogues import Dialogue


def dialogues(count):
    """Two dialogues share each photo, and every tenth opens with the same words."""
    return [
        Dialogue(f"photo{n // 2}", ("", ""), (f"first {n % 10 and n}", f"second {n}"))
        for n in range(count)
    ]


def test_seeded_rivals_are_99_other_replies_of_the_same_turn_about_other_photos():
    corpus = from_dialogues(dialogues(130), 2)
    distractors = candidates.distractor_rows(corpus)
    assert distractors.shape == (260, 99) and distractors.min() >= 0
    assert (corpus.turn[distractors] == corpus.turn[:, None]).all()
    assert (corpus.photo[distractors] != corpus.photo[:, None]).all()
    for reply, others in zip(corpus.reply, corpus.reply[distractors], strict=True):
        assert len({reply, *others}) == 100
    np.testing.assert_array_equal(distractors, candidates.distractor_rows(corpus))


def test_a_small_split_borrows_from_other_turns_and_then_runs_out():
    distractors = candidates.distractor_rows(from_dialogues(dialogues(4), 2))
    assert sorted(distractors[0, :4]) == [4, 5, 6, 7] and (distractors[:, 4:] == -1).all()


def test_the_files_candidates_are_used_where_it_has_them():
    given = Dialogue("other", ("",), ("true",), (("wrong", "true", "worse"),))
    corpus = from_dialogues([given, *dialogues(130)], 2)
    first, *rest = candidates.choices(corpus)
    assert [corpus.texts[n] for n in first] == ["true", "wrong", "worse"]
    assert {len(texts) for texts in rest} == {100}


def test_a_long_record_costs_memory_for_itself_alone():
    many = tuple(map(str, range(5000)))
    long = Dialogue("other", ("",), ("0",), (many,), references=many)
    short = [Dialogue(f"photo{n}", ("",), ("yes",), (("yes", "no"),)) for n in range(2000)]
    tracemalloc.start()
    corpus = from_dialogues([*short, long], 2).take(np.arange(2001)[::-1])
    choices = candidates.choices(corpus)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert [len(texts) for texts in choices[:2]] == [5000, 2]
    assert len(corpus.references.row(0)) == 5000
    assert peak < 4e6  # Padded, each of the two columns would take 40 MB.
