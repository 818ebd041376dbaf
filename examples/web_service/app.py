"""A shop's assistant as a web service. Run it with `uvicorn app:app`.

Each user's history is in SQLite. A refund waits for an approval, which any process can take.
"""

import contextlib
import json
import logging
import sqlite3
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse

from zsmith import Agent, ConfigError, RunContext, ZsmithError, tool

SCHEMA = """
CREATE TABLE IF NOT EXISTS chats (user TEXT PRIMARY KEY, messages TEXT, busy INTEGER);
CREATE TABLE IF NOT EXISTS refunds (call_id TEXT, user TEXT, order_id TEXT, UNIQUE (user, call_id));
"""
# The error itself names your servers, so it goes to the log.
FAILED = "The assistant could not finish. Ask again later."


def query(statement: str, *values: object) -> list:
    with contextlib.closing(sqlite3.connect("shop.db")) as database, database:
        database.executescript(SCHEMA)
        return database.execute(statement, values).fetchall()


@tool(safe=True)
def my_refunds(run: RunContext[str]) -> list[str]:
    """List the orders that the user has had refunded."""
    return [order for (order,) in query("SELECT order_id FROM refunds WHERE user = ?", run.context)]


def refund(order_id: str, run: RunContext[str]) -> str:
    """Refund one of the user's orders."""
    # Keyed by the call, so that no crash or repeated request can pay twice.
    query("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?)", run.call_id, run.context, order_id)
    return f"{order_id} is refunded."


assistant = Agent(
    "shop",
    lambda run: f"You help {run.context} with their orders.",
    tools=[my_refunds, refund],
    config={"log.sink": "logging", "llm.require.first.tool.call": False},
).with_deferred_approval()
app = FastAPI()


def current_user(x_user: Annotated[str, Header()]) -> str:
    """Put your own login here. This one believes a header."""
    return x_user


User = Annotated[str, Depends(current_user)]


def claim_history(user: str) -> list:
    """Return the user's history. No other request gets it until it has been stored again."""
    query("INSERT OR IGNORE INTO chats VALUES (?, '[]', 0)", user)
    claim = """UPDATE chats SET busy = strftime('%s') WHERE user = ?
               AND busy < strftime('%s') - 600 RETURNING messages"""
    claimed = query(claim, user)
    if not claimed:
        raise HTTPException(409, "Your last request is still running.")
    return json.loads(claimed[0][0])


@contextlib.asynccontextmanager
async def conversation_of(user: str, history: list):
    """Yield an agent with the user's history, and store that afterwards."""
    async with assistant.fork().with_messages(history) as agent:
        try:
            yield agent
        finally:
            messages = json.dumps(agent.messages)
            query("UPDATE chats SET messages = ?, busy = 0 WHERE user = ?", messages, user)


@app.post("/chat")
async def chat(user: User, prompt: Annotated[str, Body(embed=True)]) -> StreamingResponse:
    """Stream the answer as JSON Lines. The last has the result and what is pending, or an error."""
    history = claim_history(user)  # now, since the status is sent before the first line

    async def lines():
        try:
            async with conversation_of(user, history) as agent:
                stream = agent.stream(prompt, context=user)
                async for event in stream:
                    if event.kind == "text":
                        yield json.dumps({"text": event.text}) + "\n"
            yield json.dumps({"result": stream.result.to_dict()}) + "\n"
        except ZsmithError:
            logging.exception("A run of %s failed", user)
            yield json.dumps({"error": FAILED}) + "\n"

    return StreamingResponse(lines(), media_type="application/x-ndjson")


@app.post("/approvals")
async def approve(user: User, decisions: dict[str, bool]) -> dict:
    async with conversation_of(user, claim_history(user)) as agent:
        try:
            result = await agent.aresume(decisions, context=user)
        except ConfigError as error:
            raise HTTPException(409, str(error)) from None
        except ZsmithError:
            logging.exception("A run of %s failed", user)
            raise HTTPException(502, FAILED) from None
    return result.to_dict()
