"""Putting the tool calls of a Chat Completions stream together, however a server numbers them."""

from __future__ import annotations

from ...base.jsondata import Json, dump_json, parse_json
from ...core.messages import call_block


class _StreamedCall:
    def __init__(self, index: object) -> None:
        self.index = index
        self.id = ""
        self.name = ""
        self.pieces: list[str] = []
        self.vendor: Json = {}

    @property
    def arguments(self) -> str:
        """The pieces joined; or the last, where a server sends all of them again in it."""
        joined = "".join(self.pieces)
        if len(self.pieces) < 2 or _is_whole_json(joined):
            return joined
        *earlier, last = self.pieces
        repeats_all = last.startswith("".join(earlier))
        if _is_whole_json(last) and (repeats_all or all(map(last.startswith, earlier))):
            return last
        return joined.removeprefix("{}")  # some open a call with an empty object

    @property
    def is_complete(self) -> bool:
        has_end = bool(self.pieces) and self.pieces[-1].rstrip().endswith("}")
        return has_end and _is_whole_json(self.arguments)

    def is_repeated_by(self, other: _StreamedCall) -> bool:
        is_same = bool(self.id) and (self.id, self.name) == (other.id, other.name)
        return is_same and other.arguments.startswith(self.arguments)


class CallAssembler:
    """Takes the entries of `tool_calls` from each delta, and gives whole calls."""

    def __init__(self) -> None:
        self._calls: list[_StreamedCall] = []

    def take(self, fragment: Json, is_whole: bool = False) -> None:
        function = fragment.get("function") or {}
        name = function.get("name") or ""
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else dump_json(arguments)
        call = None if is_whole else self._continued_call(fragment, name, arguments)
        if call is None:
            call = _StreamedCall(fragment.get("index"))
            self._calls.append(call)
        call.id = call.id or fragment.get("id") or ""
        if name != call.name and not (call.name and call.pieces):  # a name may come in pieces too
            call.name += name
        if arguments:
            call.pieces.append(arguments)
        if fragment.get("extra_content"):
            call.vendor = {"extra_content": fragment["extra_content"]}

    def _continued_call(self, fragment: Json, name: str, arguments: str) -> _StreamedCall | None:
        """Return the call that a fragment belongs to, or None if it starts one.

        An index may be absent, always 0 or change midway, and so may an id. Only a name can start
        a call, and only once the one before it could be whole.
        """
        index = fragment.get("index")
        call_id = fragment.get("id")
        in_place = [call for call in self._calls if index is None or call.index == index]
        by_id = [call for call in in_place if call_id and call.id == call_id]
        if by_id:
            is_another = name and name != by_id[-1].name and by_id[-1].is_complete
            return None if is_another else by_id[-1]
        if not in_place:
            is_stray = self._calls and not (name or call_id)
            return self._calls[-1] if is_stray else None
        call = in_place[-1]
        if not (name and call.name):
            return call
        has_new_id = bool(call_id and call.id)
        if has_new_id and (name != call.name or not (call.pieces or arguments)):
            return None
        only_repeats = not call_id and call.id and name == call.name
        return None if call.is_complete and not only_repeats else call

    def blocks(self) -> list[Json]:
        """Return the calls. One that came again under the same id counts once."""
        kept: list[_StreamedCall] = []
        for call in self._calls:
            if not any(map(call.is_repeated_by, kept)):
                kept = [earlier for earlier in kept if not earlier.is_repeated_by(call)]
                kept.append(call)
        blocks = []
        for call in kept:
            block = call_block(call.id, call.name, call.arguments)
            blocks.append({**block, "vendor": call.vendor} if call.vendor else block)
        return blocks


def _is_whole_json(text: str) -> bool:
    try:
        parse_json(text)
    except ValueError:
        return False
    return True
