"""Which of COCO's objects a text names, in the manner of CHAIR. People are left out."""

import functools
import re
from collections.abc import Iterable

PERSON = "person"

# Each class is COCO's name, then its others. An underscore stands for a space.
_CLASSES = """
bicycle/bike car/automobile/taxi/sedan/suv/minivan motorcycle/motorbike/motor_bike/dirt_bike/moped
/scooter airplane/aeroplane/plane/jet/aircraft/airliner/jetliner bus/minibus train/locomotive/tram
/train_car truck/lorry/pickup/firetruck/fire_engine boat/ship/sailboat/canoe/kayak/yacht/ferry
traffic_light/traffic_signal/stoplight/stop_light fire_hydrant/hydrant stop_sign parking_meter
bench bird/pigeon/seagull/gull/duck/goose/parrot/owl/swan/sparrow cat/kitten/kitty
dog/puppy/pup/doggy horse/pony/foal sheep/lamb/ram cow/cattle/bull/calf/ox elephant
bear/grizzly zebra giraffe backpack/rucksack umbrella/parasol handbag/purse tie/necktie/bowtie
suitcase/luggage frisbee skis/ski snowboard sports_ball/ball kite baseball_bat/bat
baseball_glove/mitt skateboard/skate_board surfboard/surf_board
tennis_racket/racket/racquet/tennis_racquet bottle wine_glass/wineglass/glass_of_wine
cup/mug/teacup fork knife spoon bowl banana apple sandwich/burger/hamburger/cheeseburger orange
broccoli carrot hot_dog/hotdog pizza donut/doughnut cake/cupcake/cheesecake chair/armchair/stool
couch/sofa potted_plant/pottedplant/houseplant/plant bed dining_table/diningtable/table toilet
/toilet_bowl tv/tvmonitor/television/monitor laptop mouse remote/remote_control keyboard
cell_phone/cellphone/phone/smartphone microwave/microwave_oven oven/stove toaster/toaster_oven sink
refrigerator/fridge book clock vase scissors teddy_bear/teddy/stuffed_bear/stuffed_animal/toy_bear
hair_drier/hair_dryer/hairdryer toothbrush/tooth_brush
"""
# Phrases that hold a class's word and name none.
_OTHER_THINGS = """
bus_stop bus_station train_station train_track train_platform toilet_paper flower_bed truck_bed
ski_slope ski_lift ski_resort ski_pole ski_trip ski_jacket ski_suit ski_gear jet_ski car_park
bike_lane bike_rack mouse_pad tv_stand ball_game ball_park dog_park power_plant o'clock to_ski
to_train to_bear to_book to_sink to_tie to_plant to_duck can't_bear
"""
_IRREGULAR = {"knife": "knives", "mouse": "mice", "goose": "geese", "calf": "calves", "ox": "oxen"}
_DENIED = r"\b(?:no|not|isn't|aren't|without|nor|(?:don't|can't|not) see)(?: an?| any)? $"
# "Orange" is a fruit, and "remote" a device, only after an article and with no noun to follow.
_ALSO_ADJECTIVES = ("orange", "remote")
_ARTICLE = r"\b(?:an?|the|one|this|that|sliced|peeled|ripe|tv|wii|his|her) $"
_AS_NOUN = (
    r"\s*(?:$|[.!?;:])|(?:,| and| or) (?:an?|the|some|two)\b"
    r"| (?:is|was|sits|lies|rests|looks|on|in|at|by|with|next|near|beside|that|to)\b"
)


def usual_name(name: str) -> str:
    """Returns "motorcycle" for "motorbike". A class that is not COCO's keeps its name."""
    return _spellings(frozenset()).get(name) or name


def named(text: str, classes: Iterable[str] = ()) -> list[str]:
    """Returns the classes that the text names, each once, in order. Denied ones do not count.

    `classes` are a data set's own, which are looked for beside COCO's.
    """
    own = frozenset(map(usual_name, classes)) - {PERSON}
    text = " ".join(text.lower().replace("’", "'").replace("-", " ").split())
    found = []
    for match in _pattern(own).finditer(text):
        before, after = text[: match.start()], text[match.end() :]
        if match[0] in _ALSO_ADJECTIVES:
            is_noun = re.search(_ARTICLE, before) and re.match(_AS_NOUN, after)
            if not (is_noun or re.match(r" (?:slice|wedge|segment)", after)):
                continue
        if not re.search(_DENIED, before):
            found.append(_spellings(own)[match[0]])
    return [name for name in dict.fromkeys(found) if name]


@functools.cache
def _spellings(own: frozenset[str]) -> dict[str, str]:
    """Maps each singular and plural to its class, or to "" if it is of none."""
    listed = [names.replace("_", " ").split("/") for names in _CLASSES.replace("\n/", "/").split()]
    classes = {phrase.replace("_", " "): "" for phrase in _OTHER_THINGS.split()}
    classes |= {name: names[0] for names in listed for name in names} | {n: n for n in own}
    return {_plural(name): usual for name, usual in classes.items()} | classes


@functools.cache
def _pattern(own: frozenset[str]) -> re.Pattern[str]:
    longest_first = sorted(_spellings(own), key=len, reverse=True)
    return re.compile(rf"\b(?:{'|'.join(map(re.escape, longest_first))})\b")


def _plural(name: str) -> str:
    if re.search(r"[^aeiou]y$", name):
        return f"{name[:-1]}ies"
    return _IRREGULAR.get(name, name + ("es" if name.endswith(("s", "x", "ch", "sh")) else "s"))
