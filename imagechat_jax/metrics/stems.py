"""Word stems for ROUGE."""

import functools
from typing import Any

# Each entry is a base form and its irregular inflections: the common part of WordNet's list.
_IRREGULAR_FORMS = """
be been were; do done; go went gone; become became; begin began begun beginning
break broke broken; bring brought; build built; buy bought; catch caught; choose chose chosen
come came; draw drew drawn; drink drank drunk; drive drove driven; eat eaten; fall fell fallen
feel felt; fight fought; find found; fly flew flown; forget forgot forgotten; freeze froze frozen
get gotten; give gave given; grow grew grown; hang hung; hear heard; hide hidden; hold held
keep kept; know knew known; leave left; lose lost; make made; mean meant; pay paid
ride rode ridden; say said; see seen; sell sold; send sent; shoot shot; show shown; sing sang sung
sleep slept; speak spoke spoken; spend spent; stand stood; steal stole stolen; stick stuck
swim swam; take took taken; teach taught; tell told; think thought; throw threw thrown
understand understood; wear wore worn; write wrote written
child children; foot feet; goose geese; knife knives; life lives; mouse mice; tooth teeth
wife wives; wolf wolves; bad worse worst; big bigger biggest
"""
IRREGULAR = {
    form: base
    for base, *forms in map(str.split, _IRREGULAR_FORMS.strip().replace("\n", ";").split(";"))
    for form in forms
}


@functools.lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    """As in ROUGE 1.5.5, short words are kept and irregular ones are looked up."""
    if len(word) <= 3:
        return word
    return IRREGULAR.get(word) or _porter().stem(word)


@functools.cache
def _porter() -> Any:
    from nltk.stem.porter import PorterStemmer

    return PorterStemmer(PorterStemmer.ORIGINAL_ALGORITHM)
