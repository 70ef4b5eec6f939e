import subprocess
import sys

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from imagechat_jax.errors import StatementError
from imagechat_jax.systems.narrative.statements import is_yes_no, replace_wh, to_statement


def table(text):
    return [tuple(cell.strip() for cell in line.split("|")) for line in text.strip().splitlines()]


# The paper's examples, with the articles that its rules leave out.
TABLE_21 = table("""
Did he get hurt? | yes | He got hurt.
Is she happy? | no | She is not happy.
Will the boy fall asleep? | yes | The boy will fall asleep.
May he cross the road? | no | He may not cross the road.
How many pens are there? | 2 | There are 2 pens.
How many people are walking? | 3 | 3 people are walking.
How many pens does he have? | 4 | He has 4 pens.
Who are they? | students | They are students.
What food is on the table? | apple | An apple is on the table.
Which hand is holding it? | left | The left hand is holding it.
Who would like this? | dog | A dog would like this.
What would the man eat? | apple | The man would eat an apple.
Who threw the ball? | pitcher | The pitcher threw the ball.
What is the man eating? | apple | The man is eating an apple.
""")

YES_NO = table("""
Does the baby cry a lot? | yes | The baby cries a lot.
Does the nurse ski? | yes | The nurse skis.
Did the cook burn the toast? | no | The cook did not burn the toast.
Is the girl in the red coat holding a map? | no | The girl in the red coat is not holding a map.
Is the box that he is sitting on empty? | yes | The box that he is sitting on is empty.
Is the jar lid plastic? | no | The jar lid is not plastic.
Is this goat cheese? | yes | This is goat cheese.
Are these plum trees? | yes | These are plum trees.
Is there an owl in the barn? | no | There is no owl in the barn.
Are there any otters? | no | There are no otters.
Is there anything in the crate? | yes | There is something in the crate.
Is anyone rowing? | no | No one is rowing.
Are any of the jars open? | no | None of the jars are open.
Are all the goats asleep? | no | Not all the goats are asleep.
Are both ovens on? | no | The ovens are not both on.
Has the gate been painted? | no | The gate has not been painted.
Can you see the harbor? | no | You cannot see the harbor.
Would you wear this hat? | no | I would not wear this hat.
Does this look like a library? | Yes, it does. | This looks like a library.
Isn't the pond frozen? | yes | The pond is frozen.
The pond is frozen, isn't it? | nope | The pond is not frozen.
Is the pond frozen? | probably | Probably the pond is frozen.
""")

ALTERNATIVES = table("""
Is the tea hot or iced? | iced | The tea is iced.
Is this a wolf or an otter? | otter | This is an otter.
Is this a quiet or busy harbor? | quiet | This is a quiet harbor.
Is the flag red, green, or blue? | green | The flag is green.
Is the fox inside or outside the den? | inside | The fox is inside the den.
Is the key on the hook or in the drawer? | drawer | The key is in the drawer.
Is this a wolf or a fox? | dog | This is a dog.
Are there more cups or bowls? | bowls | There are more bowls than cups.
Which is heavier, the cat or the goose? | goose | The goose is heavier.
""")

AMOUNTS = table("""
How many geese are in the pond? | 1 | There is 1 goose in the pond.
How many ladders are there? | 0 | There are no ladders.
How many children play here? | one | One child plays here.
How many eggs has she bought? | 6 | She has bought 6 eggs.
How many coins does he have in his hand? | lot | He has a lot of coins in his hand.
How many ladders against the wall? | 2 | There are 2 ladders against the wall.
How much does the lamp cost? | $5 | The lamp costs $5.
""")

THINGS = table("""
What kind of animal is this? | goats | These are goats.
What room is this? | dining | This is a dining room.
What kind of day is it? | windy | It is a windy day.
What type of tram is this? | double decker | This is a double decker tram.
What do you like best here? | the blue door | I like the blue door best here.
What color are the oars? | green | The oars are green.
What color scarf is she knitting? | orange | She is knitting an orange scarf.
What kind of tree is this? | plum | This is a plum tree.
What kind of animal is in the den? | otter | An otter is in the den.
what's in the crate | melons | Melons are in the crate.
What's been spilled? | milk | Milk has been spilled.
What covers the path? | leaves | Leaves cover the path.
What is the baker cutting the dough with? | knife | The baker is cutting the dough with a knife.
What is the clown wearing on his feet? | sandals | The clown is wearing sandals on his feet.
What is the clown doing? | flying kite | The clown is flying a kite.
What is the goat about to do? | jump | The goat is about to jump.
What is the weather like today? | windy | The weather is windy today.
What is the age of the horse running? | 4 | The age of the horse running is 4.
What is the clown holding? | I think he's holding a cup | The clown is holding a cup.
What did the clown do? | fell | The clown fell.
What is being built? | bridge | A bridge is being built.
What does the banner say? | grand opening | The banner says "grand opening".
What is the parrot's name? | captain | The parrot's name is Captain.
What brand is the kettle? | philips | The brand of the kettle is Philips.
In what country was this filmed? | peru | This was filmed in Peru.
What year was the mill built? | 1890 | The mill was built in 1890.
What do you think she is baking? | bread | She is baking bread.
Can you name this instrument? | oboe | This instrument is an oboe.
The farmer is carrying what? | egg | The farmer is carrying an egg.
Who is she waving to? | her mother | She is waving to her mother.
Whose canoe is this? | boy | This is the boy's canoe.
""")

CIRCUMSTANCES = table("""
Where are the goats? | field | The goats are in the field.
Where is the kettle? | stove | The kettle is on the stove.
Where's the fox hiding? | under porch | The fox is hiding under the porch.
Where did they go? | home | They went home.
Where does this ferry go? | london | This ferry goes to London.
When does the bakery open? | 9 am | The bakery opens at 9 am.
Why isn't the boy swimming? | tired | The boy is not swimming because he is tired.
Why is the path wet? | rain | The path is wet because of the rain.
Why does she wear goggles? | safety | She wears goggles for safety.
Why did the ferry stop? | it's full | The ferry stopped because it is full.
How old is the mill? | 90 | The mill is 90 years old.
How deep is the pond? | very | The pond is very deep.
How did he get there? | bus | He got there by bus.
How long would it take to paint the mill? | 2 days | It would take 2 days to paint the mill.
""")

CASES = TABLE_21 + YES_NO + ALTERNATIVES + AMOUNTS + THINGS + CIRCUMSTANCES


@pytest.mark.parametrize(("question", "answer", "statement"), CASES)
def test_converts(question, answer, statement):
    assert to_statement(question, answer) == statement


def test_capitals_and_the_question_mark_do_not_matter():
    for question, answer, statement in CASES:
        assert to_statement(question.lower().rstrip("?"), answer) == statement
    assert to_statement("  WHAT’S IN THE CRATE ?? ", "Melons.") == "Melons are in the crate."


@pytest.mark.parametrize(
    ("question", "answer", "reason"),
    [
        ("", "yes", "empty"),
        ("What is this?", " ", "empty"),
        ("Nice photo", "thanks", "known form"),
        ("Where is the fox?", "yes", "does not answer"),
        ("Is the fox asleep?", "7", "neither yes nor no"),
        ("Is the tea hot or iced?", "yes", "neither alternative"),
        ("Is nobody home?", "no", "ambiguous"),
        ("How many foxes are there?", "purple", "not an amount"),
        ("Why is the path wet?", "I don't know", "states nothing"),
        pytest.param("Is it " + "very " * 10**6 + "cold?", "yes", "300 characters", id="long"),
    ],
)
def test_refuses(question, answer, reason):
    with pytest.raises(StatementError, match=reason):
        to_statement(question, answer)


def phrases(texts, longest):
    words = sorted({word for text in texts for word in text.rstrip("?").split()})
    return st.lists(st.sampled_from(words), max_size=longest).map(" ".join)


QUESTIONS, ANSWERS, _ = zip(*CASES, strict=True)
SPLICED = st.builds(
    lambda question, kept, rest: " ".join([*question.split()[:kept], rest]),
    st.sampled_from(QUESTIONS),
    st.integers(1, 8),
    phrases(QUESTIONS, 5),
)


@seed(21)
@settings(max_examples=500, deadline=None, database=None)
@given(SPLICED | st.text(), st.sampled_from(ANSWERS) | phrases(QUESTIONS, 3) | st.text())
def test_any_pair_gives_a_sentence_or_a_statement_error(question, answer):
    assert isinstance(is_yes_no(question), bool)
    assert answer.strip() in replace_wh(question, answer)
    try:
        statement = to_statement(question, answer)
    except StatementError:
        return
    assert statement.endswith(".")
    assert not (statement[0].isascii() and statement[0].islower())
    assert "n't" not in statement


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("is the fox asleep", True),
        ("Doesn't it look cold?", True),
        ("Are there any cups or bowls?", True),
        ("Is it raining or not?", True),
        ("In this photo, can you see a fox?", True),
        ("Is the tea hot or iced?", False),
        ("What is the fox doing?", False),
        ("", False),
    ],
)
def test_is_yes_no(question, expected):
    assert is_yes_no(question) is expected


@pytest.mark.parametrize(
    ("question", "answer", "replaced"),
    table(r"""
    what is on the table? | pizza | pizza is on the table
    What's the man holding? | map | map is the man holding
    How many foxes are there? | 2 | 2 foxes are there
    What kind of tree is this? | plum | plum tree is this
    Who is there? | \1 | \1 is there
    Is it hot or iced? | iced | Is it hot or iced iced
    """),
)
def test_replace_wh(question, answer, replaced):
    assert replace_wh(question, answer) == replaced


def test_slow_libraries_are_not_imported():
    script = """
import sys
from imagechat_jax.systems.narrative.statements import to_statement
assert "lemminflect" not in sys.modules
to_statement("Is the fox asleep?", "yes")
assert not {"textblob", "nltk"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
