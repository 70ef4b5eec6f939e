"""The dialogues that both halves read. Only the first two feed the vocabulary."""

STYLES = ["Witty", "Aloof (Detached, Distant)", "Sweet", "Gloomy"]
DIALOGUES = [
    [
        ("Witty", "I'm sure that dog costs $3.50, no more!"),
        ("Aloof (Detached, Distant)", "A dog? The café’s well-lit... I don't care."),
        ("Witty", "Dogs care. That dog does"),
    ],
    [
        ("Sweet", "What a sweet_little DOG."),
        ("Gloomy", "It will leave.\nThey all do."),
        ("Sweet", "No!"),
    ],
    [
        ("Gloomy", "That zebra is no dog."),
        ("Sweet", "I'm sure the Zebra will care, " * 5),
        ("Gloomy", "They don't."),
    ],
]
TRAINING_TEXTS = [text for dialogue in DIALOGUES[:2] for _, text in dialogue]
# Each turn's photo number, style, history and reply.
TURNS = [
    (photo, style, [said for _, said in dialogue[:turn]], text)
    for photo, dialogue in enumerate(DIALOGUES)
    for turn, (style, text) in enumerate(dialogue)
]
