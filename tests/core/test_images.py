import base64

import pytest

from support import PNG, call, scripted, write
from zsmith import Agent, ConfigError, ModelError, tool

ENCODED = base64.b64encode(PNG)
screenshot = tool(lambda: ["The screen.", PNG], name="screenshot", safe=True)


def test_images_in_prompts_and_results_reach_every_wire(service, work):
    agent = service.will([call("screenshot")] * 2, "seen").agent(screenshot)
    assert agent.run("look", images=[write(work / "a.jpg", PNG), PNG]).text == "seen"
    assert [request.raw.count(ENCODED) for request in service.requests] == [2, 4]
    assert b"The screen." in service.requests[1].raw and b"jpeg" not in service.requests[1].raw


@pytest.mark.parametrize(
    ("data", "kind"),
    [(b"\xff\xd8\xff\xe0", "jpeg"), (b"GIF89a", "gif"), (b"RIFF\0\0\0\0WEBP", "webp")],
)
def test_the_type_comes_from_the_content(data, kind):
    agent, model = scripted("ok")
    agent.run("look", images=data)
    assert model.requests[0].messages[0].content[0]["source"]["media_type"] == "image/" + kind


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([b"%PDF"], "not a PNG, JPEG, GIF or WebP"),
        (["missing.png"], "Cannot read the image"),
        (["https://example.test/a.png"], "file's path, or its bytes"),
        ([PNG] * 21, "images.max.count"),
        ([PNG + bytes(5 << 20)], "images.max.bytes"),
    ],
    ids=range(5),
)
def test_bad_images(images, message):
    with pytest.raises(ConfigError, match=message):
        scripted()[0].run("look", images=images)


def test_a_text_only_model_refuses_images_clearly(chat):
    agent = Agent(
        tools=[screenshot], config={**chat.settings(), "models.test.provider": "deepseek"}
    )
    with pytest.raises(ModelError, match="takes no images"):
        agent.run("look", images=[PNG])
    chat.will(call("screenshot"), "ok")
    assert agent.chat("look") == "ok" and "cannot see" in chat.sent["messages"][-1]["content"]
