"""The everyday names of COCO's objects, and of colours, grouped by theme."""

import functools
import re
from collections.abc import Collection

# Each thing is its usual name, then any others. An underscore stands for a space.
_THEMES = {
    "people": "person/people/man/men/woman/women/boy/girl/child/children/kid/guy/lady/baby/player"
    "/skier/surfer/skateboarder/snowboarder/batter/rider",
    "vehicles": """bicycle/bike car motorcycle/motorbike airplane/aeroplane/plane/jet bus train
        truck boat""",
    "street": "traffic_light fire_hydrant/hydrant stop_sign parking_meter bench",
    "animals": """bird cat/kitten dog/puppy horse sheep/lamb cow/cattle elephant bear zebra
        giraffe""",
    "belongings": "backpack umbrella handbag/purse tie suitcase/luggage",
    "sports": """frisbee skis snowboard ball/sports_ball kite bat/baseball_bat glove/baseball_glove
        skateboard surfboard racket/tennis_racket/racquet""",
    "tableware": "bottle wine_glass cup/mug fork knife spoon bowl",
    "food": "banana apple sandwich orange broccoli carrot hot_dog pizza donut/doughnut cake",
    "furniture": "chair couch/sofa plant/potted_plant/pottedplant bed table/dining_table toilet",
    "devices": "tv/tvmonitor/television/monitor laptop mouse remote keyboard phone/cell_phone",
    "appliances": "microwave oven/stove toaster sink refrigerator/fridge",
    "household": "book clock vase scissors teddy_bear hair_drier/hair_dryer toothbrush",
}
COLOURS = {
    **dict.fromkeys(("red", "yellow", "pink"), "warm colours"),
    **dict.fromkeys(("blue", "green", "purple"), "cool colours"),
    **dict.fromkeys(("white", "black", "gray", "brown"), "plain colours"),
}

_THINGS = [
    (theme, thing.replace("_", " ").split("/"))
    for theme, listed in _THEMES.items()
    for thing in listed.split()
]
_NAMES = {names[0]: tuple(names) for _, names in _THINGS}
_THEME = {names[0]: theme for theme, names in _THINGS} | COLOURS
_USUAL = {
    name + ending: names[0] for _, names in _THINGS for name in names for ending in ("", "s", "es")
}


def usual_name(name: str) -> str:
    """Returns "person" for "Women". A name that is not in the table is only lower-cased."""
    plain = re.sub(r"^(?:an?|the) ", "", " ".join(name.lower().split()))
    return _USUAL.get(plain, plain)


def is_thing(name: str) -> bool:
    return name in _USUAL


def names_of(thing: str) -> tuple[str, ...]:
    return _NAMES.get(thing, (thing,))


def theme(thing: str) -> str:
    """Returns "animals" for "dog". A thing that is not in the table is its own theme."""
    return _THEME.get(thing, thing)


def first_named(text: str, among: Collection[str]) -> str | None:
    """Returns the first of these things that the text names. A hot dog is no dog."""
    found = _pattern(frozenset(among).difference(_NAMES)).findall(text.lower())
    return next((thing for thing in map(usual_name, found) if thing in among), None)


@functools.lru_cache(maxsize=256)
def _pattern(others: frozenset[str]) -> re.Pattern[str]:
    names = sorted(_USUAL.keys() | others, key=len, reverse=True)
    return re.compile(rf"\b({'|'.join(map(re.escape, names))})s?\b")
