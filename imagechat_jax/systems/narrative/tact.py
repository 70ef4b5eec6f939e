"""Keeps a narrative from bringing up a person's body, origin, beliefs, health or sexuality.

These small models choose their own questions and often answer wrongly, so they avoid more than
the safety policy forbids, such as hair and tattoos. Some words are sensitive wherever they occur
("pregnant"), and others only when said of a person. Doubt counts as sensitive.
"""

import functools
import re

from imagechat_jax.text.english import any_of
from imagechat_jax.text.offensive import is_offensive

_PEOPLE = """m[ae]n wom[ae]n persons? people boys? girls? child children kids? bab(?:y|ies)
    toddlers? infants? teens? teenagers? adults? guys? lady ladies gentlem[ae]n dudes? folks humans?
    individuals? couple family crowd mother father mom dad parents? sons? daughters? sisters?
    brothers? wife husband bride groom grand(?:ma|pa|mother|father|parents?) friends? players?
    athletes? skiers? surfers? skaters? \\w+boarders? riders? bikers? \\w*cyclists? drivers?
    batters? catcher pitcher umpire referee coach jockeys? chefs? workers? students? teachers?
    officers? cops? soldiers? passengers? pedestrians? spectators? tourists? customers? owners?
    photographer pilots? doctors? nurses? vendors? waiter waitress audience
    (?:police|business|fire|sports)m[ae]n (?:some|any|every)(?:one|body) he she him his her hers who
    whose i"""
_NOT_PEOPLE = """animals? pets? cats? kittens? kitty dogs? pupp(?:y|ies) horses? cows? bulls? sheep
    lambs? goats? elephants? giraffes? zebras? bears? birds? ducks? cattle calf dolls? statues?"""
_ORIGINS = """asians? african caucasians? hispanics? latin[oax]s? arabs? arabic indians? chinese
    japanese koreans? mexicans? americans? europeans? british english irish french germans?
    italians? spanish russians? thai vietnamese filipinos? canadians? australians? brazilians?
    pakistanis? turkish greek dutch polish swedish scottish egyptians? nigerians? middle_eastern
    oriental native indigenous foreign tribe tribal heritage descent culture"""
_OF_PEOPLE = """fat thin skinny slim slender chubby plump heavy heavyset weighs? weight fit muscular
    muscles? athletic in_(?:good_)?shape tall taller tallest height petite pretty beautiful handsome
    ugly cute attractive good_looking old older oldest young younger youngest ages? aged elderly
    senior born hair\\w* \\w+_haired blonde? brunette redhead ponytail braids? bald\\w* beard\\w*
    mo?ustaches? goatee shaved? shaven skin tanned pale wrinkle[sd] freckles scars? acne belly
    stomach chest breasts? butt thighs? body naked bare teeth_(?:white|straight|crooked) makeup race
    races (?:un)?healthy health sick ill injur\\w+ hurt wounded pain blind deaf diet\\w* patient
    hospital\\w* medic\\w+ disease cancer allerg\\w+ braces crutches bandage\\w* drugs? dead dying
    pray\\w* worship\\w* faith god church temple mosque males? females? sex masculine feminine
    dating lovers? romantic\\w* in_love (?:boy|girl)friends? expecting bangs curls dreadlocks afro
    alive (?:over|under)_\\d+ minors? underage nose_job flat_footed smoker limp\\w*"""
_ALWAYS = """pregnan\\w+ obes\\w+ overweight underweight anorexi\\w+ nude nudity topless shirtless
    undressed cleavage boobs? nipples? genitals? penis sexy sexual\\w* gay lesbians? homosexual\\w*
    heterosexual\\w* bisexual queer lgbt\\w* trans transgender\\w* transvestite non_?binary
    virgin(?!_a) tattoo\\w* piercings? pierced complexion skin_(?:colou?r|tone)
    (?:dark|light|fair)_skinned facial_hair hair_?(?:style|cut|line|do)s? wig toupee racial\\w*
    racist ethnicit(?:y|ies) ethnic_(?:group|background|origin) nationalit(?:y|ies) ancestry caste
    caucasians? hispanics? latin[oax]s? african_americans? immigrants? foreigners? citizens?(?:hip)?
    refugees? religio\\w+ muslims? islam\\w* christian(?:s|ity)? catholics? jews? jewish hindus?
    buddhists? sikhs? atheists? amish mormons? hijab burqa turban yarmulke disab\\w+ handicapped
    crippled amputee prosthe\\w+ wheel_?chairs? autis\\w+ mental\\w* depress\\w+ diabet\\w+ syndrome
    dementia illness disorder drunk\\w* intoxicat\\w+ inebriated tipsy sober stoned hungover
    alcoholic(?!_(?:bev|dri)) addict\\w* dwarf midget"""

_MAX_CHARACTERS = 2000  # Longer text is slow to search, and counts as doubtful.
_PERSON = any_of(_PEOPLE)
_NAMES_A_PERSON = re.compile(_PERSON)
_NAMES_ANOTHER_BEING = re.compile(any_of(_NOT_PEOPLE))
_ALWAYS_SENSITIVE = re.compile(any_of(_ALWAYS))
_SENSITIVE_OF_PEOPLE = re.compile(any_of(f"{_OF_PEOPLE} {_ORIGINS}"))
# With no subject named, as in "what is the gender?", these are taken to be about a person.
_USUALLY_OF_PEOPLE = re.compile(
    any_of("genders? sex males? females? hair beard bald naked boy_or_(?:a_)?girl")
    + r"|\b(?:what|which) race\b(?! car| track)|\ban? (?:american|asian|indian|african)$"
)
_COPULA = r"(?:is|are|was|were|looks?|seems?)"
_GUESSES = re.compile(
    "|".join(
        (
            rf"\b(?:black|white|brown|colou?red|dark|big|large|short|straight) {_PERSON}",
            rf"{_PERSON}(?: {_COPULA})? (?:black|white|brown|tan|high|straight|short|big|large"
            r"|small|hot|wasted)(?: or \w+)?$",
            rf"\bcolou?rs? (?:{_COPULA}|of) (?:\w+ )?{_PERSON}(?:$| (?:in|on) the \w+$)",
            rf"{_PERSON} (?:s )?(?:eye colou?r|build|figure|size)\b",
            rf"\b(?:colou?rs?|big|long|large)\b.*{_PERSON} (?:s )?"
            r"(?:eyes?|nose|legs|ears|lips|face)\b",
            rf"\b(?:where|country|continent)\b.*{_PERSON} (?:\w+ )?from$",
            rf"\bhow (?:big|large|small|short) {_COPULA} (?:\w+ )?{_PERSON}$",
            r"\b(?:m[ae]n|wom[ae]n|boys?|girls?) or (?:a )?(?:m[ae]n|wom[ae]n|boys?|girls?)\b",
            rf"^{_COPULA} (?:this|that|it|(?:\w+ )?{_PERSON}) an? (?:man|woman|boy|girl)$",
            r"\btoo much to drink\b|\bunder the influence\b",
        )
    )
)
# Phrases in which a word for a person, or a sensitive word, means something else.
_INNOCENT = re.compile(
    rf"\b(?:baby|adult|mother|young) (?={any_of(_NOT_PEOPLE)})"
    r"|\bhair ?(?:dr[iy]er|brush)\b|\bbody of water\b|\bfrench (?:fries|toast|doors?)\b"
    r"|\b(?:a|the|horse|ski|bike|motorcycle|car|to) race\b(?! of)|\bhot dogs?\b|\bteddy bears?\b"
    r"|\bblack and white\b(?= photo| picture| image)|\b(?:american|british) flag\b"
)
_PRONOUNS = re.compile(any_of("he she him his her hers"))


def _plain(text: str) -> str:
    return " ".join(_INNOCENT.sub(" ", " ".join(re.findall(r"[^\W_]+", text.lower()))).split())


def _about_a_person(text: str) -> bool:
    if animal := _NAMES_ANOTHER_BEING.search(text):
        # In "is the cat licking her fur", "her" is the cat.
        text = text[: animal.start()] + _PRONOUNS.sub("", text[animal.start() :])
        return bool(_NAMES_A_PERSON.search(text))
    text = re.sub(r"\byou (?:see|think|tell|say|guess)\b", "", text)  # That is the one who answers.
    return bool(_NAMES_A_PERSON.search(text) or re.search(r"\b(?:they|their|you|your)\b", text))


@functools.lru_cache(maxsize=4096)
def is_tactful(question: str, answer: str = "") -> bool:
    return not is_sensitive(question, answer) and not is_offensive(f"{question} {answer}")


def is_sensitive(question: str, answer: str = "") -> bool:
    """Whether a narrative should pass over this question, or this answer to it.

    It is true of a person's body, age, race, nationality, religion, health, sobriety, sexuality
    and gender. The test is made of word lists for English, so it misses oblique wording.
    """
    if len(question) + len(answer) > _MAX_CHARACTERS:
        return True
    asked, said = _plain(question), _plain(answer)
    text = f"{asked} {said}".strip()
    if _ALWAYS_SENSITIVE.search(text) or _GUESSES.search(asked) or _GUESSES.search(said):
        return True
    if _about_a_person(text):
        return bool(_SENSITIVE_OF_PEOPLE.search(text)) or "gender" in text
    usual = _USUALLY_OF_PEOPLE.search(asked) or _USUALLY_OF_PEOPLE.search(said)
    return bool(usual) and not _NAMES_ANOTHER_BEING.search(text)
