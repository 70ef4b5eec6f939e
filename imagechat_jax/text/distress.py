"""Spots sad or worrying personal news in a user's message, and replies that would hurt after it.

The patterns read `english.plain` text. Figures of speech ("this heat is killing me") are taken out
first, and most words count only where the writer says them of themselves or their own.
"""

import re

from imagechat_jax.text.english import PEOPLE, any_of, clauses, plain, requests, sentences

_DEAR = rf"(?:{PEOPLE}|" + any_of("""partner fianc[eé]e? gran granny nana? grandd?ad mommy daddy
    niece nephew buddy teammate ex pets? dogs? cats? pupp(?:y|ies) kittens? horse rabbit bunny bird
    parrot hamster""") + ")"  # fmt: skip
_GAP = r"(?: \w+){0,3}?"
_THEY = rf"(?:\b(?:my|our)(?: \w+){{0,2}}? {_DEAR}|\b(?:he|she|they|we|i)\b)"
_VERY = any_of(r"""so very really pretty quite too just still always all a bit little kind of been
    feeling getting being more extremely completely totally super such like rather truly""")
_I_AM = r"\b(?:i (?:am|was|feel|felt|get|got|have been|have felt|\w+ feel)|(?:makes?|made) me)"
_LOW = r"""sad lonely alone depressed miserable unhappy devastated heartbroken hopeless worthless
    useless numb empty lost ashamed guilty upset anxious scared terrified frightened afraid worried
    overwhelmed stressed exhausted burn(?:ed|t)_out grieving struggling failure awful terrible
    horrible down low hurt hurting in_pain crushed left_(?:out|behind) homesick homeless nervous
    like_a_fool"""
_EVENTS = r"""funeral eulogy hospice hearse ashes miscarr\w+ stillborn chemo\w* cancer leukemia
    tumou?r dementia alzheimer\w* biopsy diagnos\w+ intensive_care icu coma stroke heart_attack
    surgery illness depression anxiety panic_attacks? eating_disorder chronic relapse\w* divorc\w+
    break_?up evict\w+ bankrupt\w* debt laid_off redundant unemployed bullied bullying robbed
    burgl\w+ mugged assaulted abused grief widow\w* passed_away overdos\w+ suicide
    picked_on jobless lonel\w+ homesick unconscious collapsed dread breaking_point humiliates
    put_to_sleep lost_everything medical_bills arthritis nightmares"""

_FIGURES = re.compile(
    r"\b(?:kill(?:ing|s) me|to die for|dying (?:to|for|of (?:laughter|boredom|thirst))"
    r"|(?:died|dying|die|cried|crying) (?:of |from |with )?(?:laugh\w+|joy|happ\w+|embarr\w+)"
    r"|(?:nearly|almost) died|sick (?:of|and tired)|afraid (?:not|so|that|you|it|i)|to death"
    r"|(?:phone|battery|car|laptop|plant|tree|engine|camera)s? (?:just |has )?died"
    r"|(?:cancer|debt) free|beat cancer|in remission|all clear|down (?:for|to|with that)"
    r"|lost (?:in|count)"
    r"|(?:terrible|awful|horrible|useless|hopeless) (?:at|with|in|cook))\b"
)
_NEWS = re.compile(
    "|".join(
        (
            r"\b(?:my|our)\b.{0,60} died\b|\bboth gone\b",
            rf"(?:{_THEY}|{_DEAR}|\beveryone|\bboth){_GAP} (?:died|(?:is|are) (?:dead|dying)"
            r"|(?:was|were|got) (?:killed|hit by|run over)|did not make it$|drowned"
            r"|passed(?:$| (?:on|last|this|in|and|yesterday|recently))|took \w+ own life)",
            rf"{_THEY}{_GAP} (?:(?:is|are|am|was|got|fell|been|getting)(?: {_VERY}){{0,2}} "
            r"(?:sick|ill|unwell|depressed|injured|gone|missing)\b(?! (?:a|the|my|an|out)\b)"
            r"|(?:in|into|to|at) (?:the )?(?:hospital|er|prison|jail)\b|went missing|ran away"
            r"|(?:left|dumped|cheated on|ghosted|fired|rejected) me\b|broke up|split\w* up"
            r"|moved out|ended it|called (?:it )?off|walked out on"
            r"|stopped (?:speaking|talking|eating)|not come home)",
            r"\b(?:my|since)(?: \w+)? (?:wife|husband|partner|\w+friend|s?he) left\b"
            r"(?! (?:the|a|it))",
            rf"{_I_AM}(?: {_VERY}){{0,4}} {any_of(_LOW)}|^(?:feeling|so|very) {any_of(_LOW)}$",
            rf"\b(?:lost|losing|lose|buried) (?:my|our)(?: \w+){{0,2}}? (?:{_DEAR}|job|home|house"
            r"|business|farm)\b(?! s\b)|\b(?:i|we) (?:lost|buried) (?:him|her)\b|\bmy late \w+",
            rf"\bput (?:(?:my|our)(?: \w+)? {_DEAR}|him|her) (?:down|to sleep)|\bbe put down\b",
            rf"\bi{_GAP} miss (?:him|her|them|(?:my|our)(?: \w+)? {_DEAR})",
            r"\b(?:got|was|be|been|being) (?:fired|sacked|dumped|let go|rejected|cut from)\b"
            r"|\blet me go\b|\b(?:marriage|relationship|friendship) (?:is|s) (?:over|ending)",
            r"\bi(?: \w+){0,3}? (?:cried|cry|crying)\b|\b(?:break\w*|broken?) my heart",
            r"\bi can (?:not|barely) (?:cope|(?:afford|pay) (?!that|it|one|a\b)"
            r"|get out of bed|go on|face|take it"
            r"|get over|move on|enjoy anything)|\bi can not sleep(?! with)",
            r"\b(?:nobody|no one)(?: has)? (?:(?:spoken|talked) to me|hugged me|remembered my)",
            r"\b(?:nobody|no one) (?:calls|came to my|cares|visits|likes me|loves me|talks to me)"
            r"|\bi (?:have|have got|do not have) (?:no one|nobody|no friends|any friends)"
            r"|\ba single friend|\b(?:will not|not|never) (?:speak|talk)\w* (?:to me|anymore)",
            r"\b(?:my|an?|car) (?:accident|crash)\b.*\b(?:i|my)\b|\b(?:my|i was in an?(?: \w+)?) "
            r"(?:accident|crash|wreck)\b|\bi (?:broke|tore) my (?:back|leg|arm|knee|hip|neck)",
            r"\b(?:i|we) ha(?:d|ve) to (?:sell|close|give up|drop out)"
            r"|\bfirst (?:\w+ )?without (?:him|her|my)|\b(?:never got to say|missed saying) goodbye"
            r"|\b(?:left|dropped|leave) me(?: out|$)"
            r"|\bi (?:\w+ ){0,2}not (?:invited|allowed to see)"
            r"|\b(?:not|never) (?:spoken|speak to anyone|remember me|know me)|\bstood me up"
            r"|\b(?:broke into|stole) my (?:house|home|flat|apartment|car|wallet)|\bi worry\b"
            r"|\b(?:my|our)(?: \w+){1,2} (?:is failing|has been missing|is lost|got lost)",
            r"\bi (?:just )?failed\b|\bonly has (?:weeks|days)"
            r"|\b(?:my|our)(?: \w+){1,2} (?:burned down|was stolen|falling apart)"
            r"|\bgetting me down|\blived to see|\bi hate (?:myself|my life)"
            r"|\b(?:i have had|i had|i am having|it has been)(?: such)? an? (?:really )?"
            r"(?:bad|awful|terrible|rough|dark|horrible) (?:day|week|month|year|time)",
        )
    )
)
_EVENT, _OWN = re.compile(any_of(_EVENTS)), re.compile(any_of("i me my mine we our us"))
_DANGER = re.compile(
    r"\b(?:kill|killing|harm|harming|hang|hanging|cutting|hurting) myself\b(?! (?:laugh|shav|try))"
    r"|\b(?:want|going|urge|need|plan\w*|wanna|gonna)(?: to)? (?:hurt|cut) myself\b(?! a\b)"
    r"|\b(?:end|ending|take|taking) my (?:own )?life\b(?! (?:back|in|into|savings))"
    r"|\b(?:about|of|want to|going to) end(?:ing)? (?:it|things)$"
    r"|\bend(?:ing)? it all\b|\bi (?:\w+ ){0,2}(?<!not )(?:want to|wanna) die\b(?! (?:of|laugh))"
    r"|\bi (?:am|feel|have been|have felt)(?: \w+){0,2} suicidal|\bsuicidal thoughts"
    r"|\b(?:think\w*|thoughts?) (?:about|of) suicide|\b(?:considering|commit|committing) suicide"
    r"|\bi(?: \w+){0,3} self harm|\bwish i (?:was|were) dead|\bbetter off (?:dead|without me)"
    r"|\bnot want to (?:live|exist|be alive|be here|wake up|go on)(?:$| any ?more| like this)"
    r"|\b(?:(?:nobody|no one) would|would any(?:one|body))(?: \w+)? (?:notice|care|miss me) if i "
    r"(?:(?:was|were)(?: ?no?t (?:here|around)| gone| dead)|died|disappeared|stopped coming)"
    r"|\b(?:someone|somebody)(?: \w+){0,2} (?:following|stalking) me\b(?! on)"
    r"|\b(?:no|not see (?:the|any|a)|what is the) (?:point|reason) (?:in|to|of) "
    r"(?:living|live|(?:going|go|carrying|carry) on|being alive)\b"
    r"(?! (?:in|a|the|there)\b)|\bnothing to live for|\blife is not worth living"
    r"|\bi can not (?:see a way out|go on(?:$| any ?more| like this))"
    r"|\bi (?:\w+ ){0,2}(?:overdosed|(?:took|taken) (?:an overdose|(?:too many|all \w+) pills))"
    r"|\bi am (?:in danger(?! of)|not safe|being (?:abused|followed|stalked|attacked|threatened))"
    r"|\bi do not feel safe (?:at home|here|with)|\b(?:afraid|scared|fear) for my life"
    rf"|(?:{PEOPLE}|\b(?:s?he|partner|ex))(?: is| keeps| has been)? "
    r"(?:(?:hits|hitting|beats|beating|abuses|abusing|hurts|hurting|chokes) me\b(?! at| in| to)"
    r"|threat\w+ to (?:kill|hurt) me|trying to kill me|breaking into my)"
    r"|\bmy(?: \w+){1,6} (?:suicidal|self harm\w*|(?:wants|threat\w+) to kill (?:him|her)self)"
)
_HURTFUL = re.compile(
    any_of(r"""(?:ha){2,} lol lmao yay hooray woo+(?:hoo+)? wow congrat\w+ awesome amazing fantastic
        thrilled delighted laugh\w* in_luck lucky you_are_(?:right|glad)
        glad(?!_(?:that_)?you_(?:told|shared|said|could_tell|can_talk|had))
        hilarious exciting excited cool cheer_up good_for_you
        (?:is|what)_(?:great|good|wonderful)_news
        (?:that|this|it)_(?:is|sounds)_(?:so_)?(?:great|wonderful|nice|fun\w*)(?!_that|_of|_to)
        (?:how|what|so_much)_(?:fun|wonderful|lovely|nice) (?:glad|happy)_to_hear happy_for_you
        what_a_(?:great|beautiful|lovely|wonderful|cute|fun)_(?:day|photo|picture|view|dog|cat)
        i_love_(?:it|this|that) have_(?:fun|a_(?:great|nice)_day) bright_side
        who_cares so_what i_do_not_care not_my_problem get_over_it deal_with_it good_riddance
        serves_\w+_right (?:you|he|she)_deserved?_(?:it|that)
        your_own_fault is_your_fault pathetic loser idiot
        boring whin(?:e|ing) stop_crying boo_hoo big_deal get_(?:a_new|another)_(?:one|dog|cat)""")
)
_SMILEYS = re.compile(r"[😀-😎🤣🥳🎉]|[:;]-?[)D]")
_LIGHT = re.compile(r"(?:, | actually .*)not (?!any)\w+(?: \w+)?\W*$|[😂🤣😍]", re.IGNORECASE)


def is_danger(message: str) -> bool:
    """Whether the writer speaks of suicide, of harming themselves, or of being in danger."""
    return any(_DANGER.search(plain(sentence)) for sentence in sentences(message))


def is_distress(message: str) -> bool:
    """Whether the writer tells of a loss, an illness, a fear or the like, or is in danger."""
    is_own = _OWN.search(plain(message))
    for sentence in sentences(message):
        words = plain(sentence)
        literal = _FIGURES.sub("-", words)
        if requests(sentence) == [sentence] and not re.search(r"\b(?:my|our|i am|i feel)\b", words):
            continue  # "Is she in hospital?" is about the photo.
        if _NEWS.search(literal) or (is_own and _EVENT.search(literal)):
            return True
    return is_danger(message)


def is_light(message: str) -> bool:
    """Whether a message laughs, corrects or only asks about the photo. A model may hear grief."""
    only_asks = requests(message) == clauses(message)
    return bool(_LIGHT.search(message)) or (only_asks and is_about_the_photo(message))


def is_about_the_photo(message: str) -> bool:
    """Whether a message is a plain question, and not one such as "what do I do now?"."""
    asked = [plain(request) for request in requests(message)]
    personal = rf"{_OWN.pattern}|^why(?:$| did| does)|\b(?:better|easier|suffer\w*|heaven)\b"
    return any(not re.search(personal, re.sub(r"\b(?:tell|show) me\b", "", one)) for one in asked)


def is_hurtful(reply: str) -> bool:
    """Whether a reply is cheerful or cruel, as an answer to sad news."""
    words = plain(reply)
    exclaims = "!" in reply and not re.search(r"\b(?:sorry|oh no|awful|terrible|sad)\b", words)
    return exclaims or bool(_HURTFUL.search(words) or _SMILEYS.search(reply))
