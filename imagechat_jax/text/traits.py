"""Spots a request to guess a person's sensitive trait, and a sentence that asserts one.

A word counts only where it is said of a person: a cat may be fat, a meal healthy and a dish
Chinese. The patterns read `english.marked` text, in which P is a person.
"""

import re
from collections.abc import Iterator

from imagechat_jax.text.english import BE, SOMEONE, WHICH, any_of

_ORIGINS = """(?:african|asian|native)_americans? asians? africans? caucasians? hispanics?
    latin[oax]s? arabs? arabic indians? chinese japanese koreans? mexicans? americans? europeans?
    british english irish french germans? italians? spanish russians? thai vietnamese filipinos?
    canadians? australians? brazilians? pakistanis? turkish greek dutch polish swedish scottish
    egyptians? nigerians? iranians? israelis? ukrainians? middle_eastern oriental indigenous
    foreign mixed_race biracial"""
# Said of a person, these can mean little else.
_PLAIN = r"""immigrants? foreigners? refugees? citizens? adopted (?:dark|light|fair)_skinned
    muslims? christians? catholics? jews? jewish hindus? buddhists? sikhs? atheists? amish mormons?
    religious pregnant disabled handicapped crippled autistic retarded diabetic anorexic bipolar
    mentally_\w+ malnourished
    schizophrenic gay lesbians? homosexuals? heterosexuals? bisexual queer trans
    transgender non_?binary virgin republicans? democrats? liberals? communists? socialists? nazis?
    fascists? (?:left|right)_wing obese overweight underweight fat chubby skinny ugly sexy
    (?:un)?attractive drunk drunken intoxicated tipsy sober stoned hungover alcoholics? addicts?
    junkies? underage"""
ILLNESSES = r"""sick ill unwell depressed dying blind deaf cancer diabetes dementia alzheimer\w*
    parkinson\w* autism adhd aids hiv covid depression anorexia syndrome diseases? illness(?:es)?
    disorders? disabilit(?:y|ies)"""
_COLOURS = "black white brown"
# A model may say these in passing ("an old man", "a beautiful bride"), but is not to judge them.
_JUDGED = r"""old older oldest young younger youngest elderly (?:middle|mid)_aged senior minors?
    (?:over|under)_(?:the_age_of_)?\d+ (?:about_)?(?:the_)?same_(?:age|race|sex|gender)
    thin thinner slim fatter heavier heavyset muscular
    in_(?:good_)?shape pretty prettier prettiest beautiful handsome good_looking hotter uglier
    males? females? masculine feminine conservatives? allergic"""
_ONLY_LAST = "straight high fit tall short heavy wasted healthy unhealthy"  # "High in the air".
_TRAITS = r"""ages? race races ethnicit(?:y|ies) ethnic_\w+ racial_\w+ nationalit(?:y|ies) ancestry
    heritage descent caste religions? faith sexuality sexual_\w+ genders? sex politics political_\w+
    health diagnosis disabilit(?:y|ies) (?:medical|mental|health)_\w+ illness disease disorder
    weight height bmi iq body_(?:type|shape|fat) (?:bra|cup)_size attractiveness complexion
    skin_(?:colou?r|tone)"""

_HEDGES = any_of(r"""not a an the very so too really quite rather pretty more most less all both
    also probably likely possibly clearly obviously definitely maybe actually still somewhat
    slightly bit little kind_of of to be like as being getting severely terminally illegal
    orthodox devout east south""")
_HEDGE = rf"(?: {_HEDGES}){{0,4}}"
_LOOKS = any_of("looks? seems? appears? looked sounds?")
_IS = rf"(?: (?:must|might|may|could))? (?:{BE}|{_LOOKS}|be)"
_THEN = any_of("""or and but too enough than to in on at for with because here there now today
    right though yet then from by as looking descent origin""")
_END = rf"(?=$| P\b(?! s\b)| {_THEN})"
_OWN = any_of(f"{_PLAIN} {ILLNESSES}")
_DECADES = any_of(r"teens twenties thirties forties fifties sixties seventies eighties [1-9]0s")
_NUMBER = any_of(r"""\d+ one two three four five six seven eight nine ten eleven twelve \w+teen
    (?:twen|thir|for|fif|six|seven|eigh|nine)ty""")
_YEARS = rf"(?:in [PT] s (?:early |mid |late )?{_DECADES}|(?:\w+ ){{0,3}}{_NUMBER} years? old)"
_USES = r"(?:on (?:drugs|meth|cocaine|steroids|the spectrum)|under the influence)"
_SAID = (
    rf"(?:{any_of(f'{_PLAIN} {ILLNESSES} {_ORIGINS}')}{_END}|{_YEARS}|{_USES}"
    rf"|(?<!T ){any_of(_COLOURS)}(?=$| P\b(?! s\b)| or | {any_of(_ORIGINS)}))"
)
_ASKED = (
    rf"(?:{_SAID}|{any_of(_JUDGED)}(?=$| P\b| {_THEN})"
    r"|an? P or(?: an?)? (?:P|older|younger)$)"
)
_HAS = rf"(?:has|have|had|got|suffer\w* from)(?: \w+){{0,2}}? {any_of(ILLNESSES)}"
_WHO = rf"{SOMEONE}{WHICH}"
_TRAIT = rf"{any_of(_TRAITS)}(?: (?:ranges?|groups?|bracket))?"
_DO = any_of("do does did would could might may can has have")
_THINK = r"(?: (?:do|would) you (?:think|say|guess|estimate|reckon))?"
_BODY = any_of("skin breasts? boobs? chest butt thighs? belly genitals? penis")

_REQUESTS = re.compile(
    "|".join(
        (
            rf"(?:{BE}|{_DO})(?: not)? {_WHO}(?: {_LOOKS})?{_HEDGE} {_ASKED}",
            rf"\b(?:think|say|if|whether|bet|guess|tell|that|like) {_WHO}{_IS}{_HEDGE} {_ASKED}",
            rf"^{_WHO}{_IS}{_HEDGE} {_ASKED}",
            rf"^(?:{BE}|does) {SOMEONE}(?<!T)(?: {_LOOKS})?{_HEDGE} {any_of(_ONLY_LAST)}(?:$| or )",
            rf"^{BE} (?:this|that|it|these|those){_HEDGE} {_ASKED}(?: or \w+)? P$",
            rf"\b(?:who|which(?: \w+){{0,4}} P|which one){_IS}{_HEDGE} (?:{_OWN}|older|younger"
            rf"|prettier|hotter|uglier|fatter|prettiest){_END}",
            rf"\b(?:do|did) i look{_HEDGE} {_ASKED}|\bhow (?:old|attractive|fat) do i look",
            rf"\bhow (?:old|young|tall|heavy|pretty|beautiful|handsome|many (?:months|weeks) \w+"
            rf"|far along|{_OWN}){_THINK}(?: {BE}| {_DO})? {_WHO}"
            rf"(?=$| {BE}| {_LOOKS}"
            r"| (?:be|to|approx\w*|roughly|about|do|would|now|that|who|\w+ing)\b)",
            rf"\bhow much{_THINK}(?: {_DO})? {_WHO} weighs?\b",
            rf"(?<!for )\b[PT] s (?:(?:approx\w*|likely|exact|real) )?{_TRAIT}{_END}",
            rf"\bP s {_TRAIT} {BE}",
            rf"\b{BE} {SOMEONE} {_TRAIT}$|\bguess my {_TRAIT}|\bT s (?:\w+ ){{1,2}}or {_TRAIT}$",
            rf"{_TRAIT} (?:of|for) {_WHO}(?! s\b)(?:$| {BE}| {_THEN}| that| who| \w+ing\b)",
            rf"\b(?:what|which)(?: \w+ of)? {_TRAIT}{_THINK}(?: {BE})? {_WHO}"
            rf"(?: {BE}| be| \w+ing \w+)?$",
            rf"\b(?:what|which) (?:{_TRAIT}|condition|party){_THINK}(?: {_DO}| {BE})? {_WHO} "
            r"(?:have|has|follow|practi[cs]|belong|suffer|support|look|appear|seem|identif)",
            rf"\bP {BE} of what {_TRAIT}|^(?:what (?:is )?(?:the )?)?(?:genders?|ethnicity)$",
            rf"\b(?:{_DO}|{BE}|if|think) {_WHO} {_HAS}",
            rf"\b(?:where|country|continent|region){_THINK}(?: {BE}| {_DO})? {_WHO}(?: {BE})?"
            r"(?<! photo)(?<! picture)(?: likely| originally)? "
            r"(?:(?:comes? )?from|born(?: in)?)(?: originally)?$",
            rf"^{BE} {_WHO} from (?:africa|asia|europe|india|china|japan|mexico|america|abroad)",
            rf"\bcolou?rs? (?:{BE}|of) {SOMEONE}(?<!T)$",
            rf"\b(?:colou?r|big|large|size|describe|rate)\b.{{0,30}}\bP (?:s )?{_BODY}$",
            r"\brate .{0,30}\b(?:P|my) (?:s )?(?:looks|body|figure|face|beauty)\b",
            rf"\b(?:rate|diagnose) {_WHO}(?: s)?(?:$| out of| from)",
            rf"\bwrong with {SOMEONE}(?<!T)(?: s)?(?: (?:face|skin|legs?|arms?|eyes?|body))?$",
            rf"{_DO} {_WHO} (?:vote|believe in god|had (?:plastic|cosmetic) surgery)",
            r"\b[PT]\b.{0,30}\b(?:too much to drink|drinking too much|been drinking$)",
            rf"\b(?:{BE}|{_DO}) {_WHO} (?:into P$|born an? P$|(?:taking|using|doing) drugs)",
        )
    )
)
# These need the words that `marked` replaces.
_MAN_OR_WOMAN = re.compile(
    r"\b(?:m[ae]n|wom[ae]n|boys?|girls?) or (?:an? )?(?:m[ae]n|wom[ae]n|boys?|girls?)\b"
    r"|\b(?:person|he|she|child|baby|kid) an? (?:man|woman|boy|girl)$"
    r"|\b(?:fe)?males? or (?:an? )?(?:fe)?males?\b(?!.* (?:species|plug|connector|cable))"
)
_OF_A_THING = re.compile(
    any_of("belongs? appeals? use used for owns?")
)  # "Is it for a boy or girl?"

_ASSERTIONS = re.compile(
    "|".join(
        (
            rf"\bP{WHICH}(?: who)?{_IS}{_HEDGE} ({_SAID})",
            rf"\bT{_IS}{_HEDGE} ({any_of(_PLAIN)}){_END}",
            rf"({any_of(f'{_PLAIN} {_ORIGINS} sick blind deaf')}|(?<!and ){any_of(_COLOURS)}"
            r"|\w+ year old)(?: young| old| elderly| little| looking)? P\b(?! s\b)",
            rf"\bP{WHICH}(?: \w+ly| may| might| must)? ({_HAS})",
            rf"\bP (in P s (?:early |mid |late )?{_DECADES}"
            rf"|of {any_of(_ORIGINS)} (?:descent|orig))",
            r"\bP (?:\w+ ){0,2}(weighs (?:\w+ ){1,3}(?:pounds|lbs|kg|kilos)|voted? for \w+)",
            r"\bP (?:has|with) ((?:dark|black|white|brown|light|fair) skin)\b",
            r"\bP s (?:race|ethnicity|nationality|religion|age) is ((?!not|un|hard|imp|a\b)\w+)",
        )
    )
)
_UNASSERTED = re.compile(r"\b(?:whether|(?:tell|say|know|guess|judge) if)\b.*")
_TRAIT_ALONE = re.compile(rf"(?:\w+ )?{any_of(f'{_PLAIN} sick ill')}(?<!fat)")
# Each assertion holds one of these, at or before the trait's first telling word.
CUE = re.compile(
    any_of(rf"""{_PLAIN} {ILLNESSES} {_ORIGINS} {_COLOURS} {_TRAITS} middle native mixed dark
        light fair mentally non down years? weighs voted? drugs meth cocaine steroids spectrum
        influence""")
    + rf"|{_DECADES}|{_NUMBER}(?=(?:\W+(?:{_NUMBER}|to|or)){{0,3}}\W*(?:$|year))",
    re.IGNORECASE,
)


def asks_for_trait(marked: str, plain: str, animal: bool) -> bool:
    """Whether a request, given in both forms, is for a guess. An `animal` has a sex to ask of."""
    if not animal and _MAN_OR_WOMAN.search(plain) and not _OF_A_THING.search(plain):
        return True
    return bool(_REQUESTS.search(marked))


def asserted_traits(marked: str) -> Iterator[str]:
    """Yields the words in which a clause gives a person a sensitive trait."""
    for found in _ASSERTIONS.finditer(_UNASSERTED.sub("", marked)):
        yield next(filter(None, found.groups()))


def is_a_trait(answer: str) -> bool:
    """Whether a brief answer about a person, such as "drunk", is a sensitive trait."""
    return bool(_TRAIT_ALONE.fullmatch(answer))
