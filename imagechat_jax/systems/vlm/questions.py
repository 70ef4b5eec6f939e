"""What a story asks of every photo, and of a thing when the model's own question is of no use."""

SCENE, BACKGROUND = "What does this photo show?", "What is in the background?"
LIGHT, ELSE = "What is the light like?", "What else is there?"
# Other wordings of the scene's question. The surest answer is told.
CAPTIONS = ("Write a caption for this photo.", "Describe this photo in one short sentence.")
SUNNY = "Is it sunny?"


def about(name: str) -> str:
    return "What is the person wearing?" if name == "person" else f"What is the {name} like?"
