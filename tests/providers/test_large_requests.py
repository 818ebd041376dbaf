import zsmith


def test_a_request_with_large_images_is_sent_without_copies(service):
    images = [b"\x89PNG\r\n\x1a\n" + bytes([number]) * 2_000_000 for number in range(3)]
    agent = service.will("one", "two").agent()
    agent.run("See", images=images)
    model = zsmith.conversation_of(agent).opened_model
    request = zsmith.Request("Be brief.", zsmith.conversation_of(agent).history.messages, [])
    pieces = model.wire.body(model.wire.envelope(request, True), request)
    assert any(piece is request.messages[0].encoded for piece in pieces)
    assert agent.chat("Again") == "two"
