"""Our own fixtures for each wire: a reply of texts and calls, whole or as a stream."""

import itertools
import json

from .server import Response

IDS = itertools.count()
SIGNATURE = "signed-state"


def sse(*events, named=False):
    names = (f"event: {event['type']}\n" if named else "" for event in events)
    data = (event if isinstance(event, str) else json.dumps(event) for event in events)
    chunks = tuple(f"{name}data: {line}\n\n" for name, line in zip(names, data))
    return Response(chunks, content_type="text/event-stream")


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def arguments_text(call):
    return (
        call["arguments"] if isinstance(call["arguments"], str) else json.dumps(call["arguments"])
    )


def anthropic(text, calls, stream, cut):
    blocks = [{"type": "thinking", "thinking": "hmm", "signature": SIGNATURE}]
    blocks.append({"type": "text", "text": text})
    blocks += [
        {"type": "tool_use", "id": f"toolu_{next(IDS)}", "name": c["name"], "input": c["arguments"]}
        for c in calls
    ]
    stop = "max_tokens" if cut else "tool_use" if calls else "end_turn"
    usage = {"input_tokens": 7, "cache_read_input_tokens": 3, "output_tokens": 5}
    if not stream:
        return Response({"type": "message", "content": blocks, "stop_reason": stop, "usage": usage})
    events = [
        {
            "type": "message_start",
            "message": {"content": [], "usage": {**usage, "output_tokens": 1}},
        }
    ]
    for index, block in enumerate(blocks):
        if block["type"] == "tool_use":
            empty, whole = {"input": {}}, arguments_text({"arguments": block["input"]})
            deltas = [{"type": "input_json_delta", "partial_json": x} for x in halves(whole)]
        else:
            empty = {field: "" for field in block if field != "type"}
            deltas = [{"type": f"{f}_delta", f: x} for f in empty for x in halves(block[f])]
        events.append(
            {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        )
        events += [{"type": "content_block_delta", "index": index, "delta": x} for x in deltas]
        events += [{"type": "content_block_stop", "index": index}, {"type": "ping"}]
    ending = {
        "type": "message_delta",
        "delta": {"stop_reason": stop},
        "usage": {"output_tokens": 5},
    }
    return sse(*events, ending, {"type": "message_stop"}, named=True)


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def openai_chat(text, calls, stream, cut):
    made = [
        {
            "id": f"call_{next(IDS)}",
            "type": "function",
            "function": {"name": c["name"], "arguments": arguments_text(c)},
        }
        for c in calls
    ]
    stop = "length" if cut else "tool_calls" if calls else "stop"
    usage = {
        "prompt_tokens": 10,
        "completion_tokens": 5,
        "prompt_tokens_details": {"cached_tokens": 3},
    }
    if not stream:
        message = {"content": text, "reasoning": "hmm", "tool_calls": made or None}
        return Response({"choices": [{"message": message, "finish_reason": stop}], "usage": usage})
    events = [chunk(reasoning="hmm"), *(chunk(content=piece) for piece in halves(text))]
    for index, call in enumerate(made):
        first, rest = halves(call["function"]["arguments"])
        opening = {**call, "index": index, "function": {**call["function"], "arguments": first}}
        events += [
            chunk(tool_calls=[x])
            for x in (opening, {"index": index, "function": {"arguments": rest}})
        ]
    return sse(*events, {**chunk(stop), "usage": usage}, "[DONE]")


def openai_responses(text, calls, stream, cut):
    summary = [{"type": "summary_text", "text": "hmm"}]
    items = [
        {
            "type": "reasoning",
            "id": f"rs_{next(IDS)}",
            "summary": summary,
            "encrypted_content": SIGNATURE,
        }
    ]
    content = [{"type": "output_text", "text": text, "annotations": []}]
    message = {
        "type": "message",
        "id": f"msg_{next(IDS)}",
        "role": "assistant",
        "status": "completed",
    }
    items += [{**message, "content": content}] if text else []
    items += [
        {
            "type": "function_call",
            "id": f"fc_{next(IDS)}",
            "call_id": f"call_{next(IDS)}",
            "name": c["name"],
            "arguments": arguments_text(c),
        }
        for c in calls
    ]
    usage = {"input_tokens": 10, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 3}}
    whole = {"status": "incomplete" if cut else "completed", "output": items, "usage": usage}
    whole["incomplete_details"] = {"reason": "max_output_tokens"} if cut else None
    if not stream:
        return Response(whole)
    events = [{"type": "response.reasoning_summary_text.delta", "delta": "hmm"}]
    events += [{"type": "response.output_text.delta", "delta": piece} for piece in halves(text)]
    events += [{"type": "response.output_item.done", "item": item} for item in items]
    return sse(*events, {"type": "response." + whole["status"], "response": whole}, named=True)


def gemini(text, calls, stream, cut):
    parts = [
        {"text": "hmm", "thought": True},
        *({"text": piece} for piece in halves(text) if piece),
    ]
    made = [{"functionCall": {"name": c["name"], "args": c["arguments"]}} for c in calls] or [
        {"text": ""}
    ]
    parts += [{**made[0], "thoughtSignature": SIGNATURE}, *made[1:]]
    usage = {
        "promptTokenCount": 10,
        "cachedContentTokenCount": 3,
        "candidatesTokenCount": 4,
        "thoughtsTokenCount": 1,
    }
    ending = {"finishReason": "MAX_TOKENS" if cut else "STOP"}
    if not stream:
        return Response(
            {"candidates": [{"content": {"parts": parts}, **ending}], "usageMetadata": usage}
        )
    events = [{"candidates": [{"content": {"parts": [part]}}]} for part in parts]
    return sse(*events, {"candidates": [ending], "usageMetadata": usage})


def ollama(text, calls, stream, cut):
    made = [{"function": {"name": c["name"], "arguments": c["arguments"]}} for c in calls]
    ending = {
        "done": True,
        "done_reason": "length" if cut else "stop",
        "prompt_eval_count": 10,
        "eval_count": 5,
    }
    if not stream:
        return Response(
            {"message": {"content": text, "thinking": "hmm", "tool_calls": made}, **ending}
        )
    messages = [
        {"thinking": "hmm"},
        *({"content": piece} for piece in halves(text)),
        {"tool_calls": made},
    ]
    lines = [*({"message": message, "done": False} for message in messages), ending]
    return Response(tuple(json.dumps(x) + "\n" for x in lines), content_type="application/x-ndjson")


def reply(wire, *parts, stream=True, cut=False):
    text = "".join(part for part in parts if isinstance(part, str))
    calls = [part for part in parts if isinstance(part, dict)]
    return globals()[wire.replace("-", "_")](text, calls, stream, cut)
