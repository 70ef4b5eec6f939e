from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from matplotlib import cbook
from PIL import Image

from imagechat_jax.data.photos import open_photo
from imagechat_jax.pretrained import owlvit
from imagechat_jax.systems.vlm import interests, pointing, thing_names
from imagechat_jax.systems.vlm.regions import Detector, Scan, named_in, with_kinds

AXES = [*thing_names.NAMES, "gargoyle", "anything else"]
NEAR_DOG, FAR_DOG, GARGOYLE = (10, 50, 70, 95), (150, 20, 170, 35), (90, 0, 100, 10)
PERSON, HAT, TRUCK = (80, 20, 110, 90), (88, 20, 102, 30), (130, 40, 200, 90)
STREET = [
    (NEAR_DOG, {"dog": 0, "cat": -1}),
    ((11, 51, 70, 95), {"wolf": -0.5}),
    (FAR_DOG, {"dog": -1}),
    (PERSON, {"person": -1}),
    (HAT, {"hat": 1}),
    (TRUCK, {"truck": -0.5}),
    ((140, 70, 160, 90), {"wheel": 2}),
    ((0, 0, 200, 12), {"sky": 0}),
    ((60, 14, 64, 18), {"kite": -1}),
    ((0, 20, 30, 40), {"horse": -3, "cow": -3.2}),
    (GARGOYLE, {"gargoyle": -1}),
]


class Scripted(Detector):
    """Each name has an axis of its own, so a scan can spell out its logits."""

    vocabulary = np.eye(len(AXES))[:-2]

    def encode(self, phrases, prompt=""):
        names = [min(named_in(phrase), default=phrase) for phrase in phrases]
        return np.eye(len(AXES))[[AXES.index(n) if n in AXES else -1 for n in names]]


def scan_of(objects):
    logits = np.array([[own.get(name, -8) for name in AXES] for _, own in objects], float)
    boxes = np.array([box for box, _ in objects]) / [200, 100, 200, 100]
    shift, scale = np.zeros(len(objects)), np.ones(len(objects))
    return Scan((200, 100), owlvit.Detections(boxes, logits, shift, scale))


@pytest.fixture
def detector():
    return Scripted()


def test_things_are_distinct_and_wholes_come_before_backdrops_and_parts(detector):
    things = detector.things(scan_of(STREET))
    assert [t.name for t in things] == ["truck", "dog", "person", "sky", "kite", "hat", "wheel"]
    assert things[1].box == NEAR_DOG


def test_a_room_is_not_called_a_house(detector):
    room = [((0, 0, 200, 100), {"house": -2, "building": -2, "door": -4}), (HAT, {"cat": 0})]
    assert [thing.name for thing in detector.things(scan_of(room))] == ["cat"]


@pytest.mark.parametrize(
    ("words", "box"),
    [
        ("dogs", NEAR_DOG),
        ("the puppy on the right", FAR_DOG),
        ("the dog on the left", NEAR_DOG),
        ("I like the small dog at the back", FAR_DOG),
        ("the dog at the top", FAR_DOG),
        ("the gargoyle above the man", GARGOYLE),
        ("the man's hat", HAT),
        ("the one on the left", NEAR_DOG),
        ("?!", TRUCK),
    ],
)
def test_words_find_their_region(detector, words, box):
    assert detector.locate(scan_of(STREET), words).box == box


def test_a_landmark_chooses_among_equals(detector):
    scan = scan_of([(NEAR_DOG, {"dog": 0}), (FAR_DOG, {"dog": -0.2}), (TRUCK, {"truck": 0})])
    assert detector.locate(scan, "the dog next to the truck").box == FAR_DOG


@pytest.mark.parametrize("words", ["the giraffe", "a unicorn"])
def test_what_is_absent_scores_low(detector, words):
    assert detector.locate(scan_of(STREET), words).score < 0.01


@pytest.mark.parametrize(
    ("box", "name"),
    [
        ((78, 18, 112, 92), "person"),
        ((112, 92, 78, 18), "person"),
        ((87, 19, 103, 31), "hat"),
        ((30, 70, 30, 70), "dog"),
        ((160, 25, 160, 25), "dog"),
        ((180, 50, 190, 60), "truck"),
        ((120, 97, 120, 97), None),
    ],
)
def test_a_drag_or_click_is_named(detector, box, name):
    thing = detector.name_region(scan_of(STREET), box)
    assert (thing and thing.name) == name


@pytest.mark.parametrize(
    ("topics", "names"),
    [
        (["animals"], ["dog"]),
        (["the red kite", "old cars", "kites"], ["kite", "truck"]),
        (["cats", "horses"], []),
        ([], []),
    ],
)
def test_interests_choose_only_what_is_there(detector, topics, names):
    assert [t.name for t in interests.interesting(detector, scan_of(STREET), topics)] == names


def test_a_doubtful_interest_is_offered_only_on_request(detector):
    things = interests.interesting(detector, scan_of(STREET), ["cats", "zebras"], least=0.2)
    assert [(thing.name, thing.box) for thing in things] == [("cat", NEAR_DOG)]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Puppies watch two men.", {"dog", "person"}),
        ("A hot dog and a teddy bear", {"hot dog", "teddy bear"}),
        ("An orange and white cat. The car is orange.", {"cat", "car"}),
        ("An apple and orange", {"apple", "orange"}),
        ("A pink rose in a vase", {"rose", "vase"}),
        ("A baby elephant waits at the bus stop by a dog bowl", {"elephant", "bowl"}),
        ("The dog's bowl", {"dog", "bowl"}),
        ("A woman swings a bat", {"person", "baseball bat"}),
        ("Knives, shelves, strawberries and buses", {"knife", "shelf", "strawberry", "bus"}),
        ("Clear skies over a remote village, and nobody cares", {"sky"}),
        ("The remote is on the couch", {"remote control", "sofa"}),
    ],
)
def test_a_sentence_names_things(text, names):
    assert named_in(text) == names


def test_the_vocabulary_agrees_with_itself():
    names = set(thing_names.NAMES)
    assert thing_names.COMMON | with_kinds(thing_names.KIND_OF) <= names
    assert [name for name in names if named_in(f"There is a {name}.") != {name}] == []
    assert with_kinds(["duck", "dog"]) == {"duck", "bird", "dog"}


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("I love the brown dog on the left, by the car", ("brown dog", "dog", ("left",), "car")),
        ("the man holding an umbrella", ("man", "person", (), "umbrella")),
        ("a dog in front of the house", ("dog", "dog", (), "house")),
        ("It's got to be the orange", ("orange", "orange", (), None)),
        ("looking at a slice of pizza", ("pizza", "pizza", (), None)),
        ("the train conductor", ("train conductor", None, (), None)),
        ("the top of the photo", ("", None, ("top",), None)),
    ],
)
def test_a_phrase_is_parsed(text, parsed):
    assert pointing.parse(text) == pointing.Pointer(*parsed)


def test_threads_share_the_tiny_detector_and_its_vocabulary_is_cached(monkeypatch):
    detector, photo = Detector("tiny"), Image.new("RGB", (31, 17), "red")

    def look(_):
        scan = detector.scan(photo)
        return detector.things(scan, least=0), detector.locate(scan, "the gargoyle")

    with ThreadPoolExecutor(2) as pool:
        (things, thing), second = pool.map(look, range(2))
    assert things
    assert (things, thing) == second
    assert 0 <= thing.box[0] < thing.box[2] <= 31
    assert 0 <= thing.box[1] < thing.box[3] <= 17
    vectors = detector.vocabulary
    monkeypatch.delattr(Detector, "encode")
    np.testing.assert_array_equal(Detector("tiny").vocabulary, vectors)


@pytest.mark.slow
def test_the_real_detector_reads_a_portrait():
    detector = Detector()
    scan = detector.scan(open_photo(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    assert detector.things(scan)[0].name == "person"
    x0, y0, x1, y1 = detector.locate(scan, "her spectacles").box
    assert x0 < 260 < x1
    assert 150 < y0 < y1 < 240
    assert interests.interesting(detector, scan, ["fashion"])
    assert not interests.interesting(detector, scan, ["cooking", "baseball", "politics"])
    for topic, meant, other in [("cooking", "oven", "toilet"), ("railways", "train", "car")]:
        assert {meant, other} & set(interests.meanings(detector, topic)) == {meant}
