"""What is guessed, and how much of it a batch's cost allows. No model is needed."""

import pytest

from zsmith import BatchCosts, DraftedToken, Drafter, DraftMemory, typical_gpu_cost


def drafter(prompt, memory=None):
    """Each character is a token."""
    return Drafter(memory or DraftMemory(), list(prompt.encode()), lambda token: bytes([token]))


def guessed(drafter, drafted="", allows=None):
    guess = drafter.guess(list(drafted.encode()), allows)
    return guess and (chr(guess.token), guess.evidence.match_length, guess.evidence.is_disputed)


def test_the_longest_match_wins_and_the_latest_of_equals():
    assert guessed(drafter("abcd1 xcd2 abcd")) == ("1", 4, False)
    assert guessed(drafter("ab1 ab2 "), "ab") == ("2", 3, False)
    assert guessed(drafter("ab1,ab2;ab")) == ("2", 2, True)
    assert guessed(drafter("abc")) is None


def test_the_grammar_rules_guesses_out():
    assert guessed(drafter("abcd1 xcd2 abcd"), allows=lambda token: token != ord("1"))[0] == "2"


def test_an_earlier_call_lends_its_shape_and_not_its_values():
    memory = DraftMemory()
    first = drafter("f 7>", memory)
    for token in b"f(7)":
        first.extend(token)
    first.remember_call()
    second = drafter("f 9>", memory)
    assert [guessed(second, text)[0] for text in ("", "f")] == ["f", "("]
    assert guessed(second, "f(") is None


def test_evidence_that_keeps_failing_is_no_longer_believed():
    memory = DraftMemory()
    evidence = drafter("abcd1 abcd", memory).guess([], None).evidence
    before = memory.chance(evidence)
    for _ in range(10):
        memory.learn(evidence, was_right=False)
    assert memory.chance(evidence) < before / 3


def costs_of(milliseconds):
    costs = BatchCosts()
    for size, cost in milliseconds.items():
        for noise in (3, 1, 1.2):
            costs.record(size, cost * noise)
    return costs


CPU = {1: 124, 2: 208, 3: 297, 4: 246, 5: 295, 6: 370, 7: 427, 8: 461}
GPU = {size: 10 + size / 10 for size in range(1, 9)}


@pytest.mark.parametrize(
    ("timings", "certain", "chances", "count"),
    [
        (CPU, 1, [0.9, 0.8], 3),  # four tokens cost less than three
        (CPU, 3, [], 1),
        (CPU, 1, [0.4, 0.2, 0.1], 0),
        (GPU, 1, [0.4, 0.2, 0.1], 3),
        (GPU, 3, [], 0),
    ],
)
def test_a_draft_is_cut_or_padded_to_what_pays(timings, certain, chances, count):
    draft = [DraftedToken(0, chance) for chance in [*chances, 0, 0, 0]]
    assert costs_of(timings).worth_trying(certain, 1, draft) == count


def test_a_size_that_was_slow_at_a_busy_moment_gets_another_try():
    costs = costs_of({1: 124, 4: 5000})
    draft = [DraftedToken(0, 0.9)] * 3
    assert costs.worth_trying(1, 1, draft) < 3
    for _ in range(300):
        costs.record(1, 124)
    assert costs.worth_trying(1, 1, draft) == 3


TILED = {1: 120, 4: 246, 7: 460, 8: 800}
WIDE = {1: 90, 4: 230, 8: 447, 16: 356}


@pytest.mark.parametrize(
    ("timings", "first"), [(TILED, 4), (CPU, 8), (WIDE, 8), (GPU, 8), ({}, 8), ({8: 800}, 4)]
)
def test_a_batch_is_split_where_two_may_cost_less(timings, first):
    assert costs_of(timings).first_part(8) == first


@pytest.mark.parametrize(
    ("timings", "padding"), [(WIDE, 8), ({8: 447}, 8), ({**CPU, 12: 600, 16: 736}, 0)]
)
def test_eight_replies_are_padded_to_sixteen_unless_that_has_been_slower(timings, padding):
    assert costs_of(timings).worth_trying(8, 8, [DraftedToken(0, 0)] * 8) == padding


def test_with_a_seed_a_gpu_drafts_by_a_gpus_costs():
    draft = [DraftedToken(0, chance) for chance in (0.4, 0.2, 0.1)]
    assert BatchCosts().untimed().worth_trying(1, 1, draft) == 0
    assert BatchCosts(typical_gpu_cost).untimed().worth_trying(1, 1, draft) == 2
