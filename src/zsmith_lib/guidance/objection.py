"""What a rule has against a step."""

from __future__ import annotations

from collections.abc import Sequence

from ..base.jsondata import Json
from ..base.records import Record


class Objection(Record):
    """Why a step is not taken.

    Args:
        advice: What the model is told.
        doubt: What the user is told, if the model insists on this action.
        barred: Under a grammar, these tools cannot be called again in this step.
        wanted: Under a grammar, the next try must call one of these tools.
        only_with: If the next try passes none of these values, the model answers after all.
        is_firm: The doubt is as good as certain. Under a grammar the model then cannot insist.
        is_once: The rule may well be wrong, so it is heard only once in a run.
        rule: The name of the rule, which the guide fills in.
    """

    advice: str
    doubt: str = ""
    barred: Sequence[str] = ()
    wanted: Sequence[str] = ()
    only_with: Sequence[object] = ()
    is_firm: bool = False
    is_once: bool = False
    rule: str = ""

    def is_followed_by(self, call: Json) -> bool:
        """Say whether the model's next try passes one of the values in `only_with`, if any."""
        if not self.only_with:
            return True
        return any(value in self.only_with for value in call["input"].values())
