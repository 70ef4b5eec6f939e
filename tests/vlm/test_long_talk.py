from PIL import Image

from imagechat_jax import Chatbot, Conversation, load_model


def test_a_conversation_goes_on_past_the_context_of_1024_tokens(tiny):
    bot = Chatbot(load_model(tiny, precision="float32"), decoding={"max_length": 12})
    talk = Conversation(Image.new("RGB", (64, 48), "red"), "Witty", chatbot=bot)
    talk.extend([f"{n} is the red" for n in range(400)])
    said = "".join(talk.stream("what is it"))
    assert said and len(talk.history) == 402 and talk.history[-1].text == said
