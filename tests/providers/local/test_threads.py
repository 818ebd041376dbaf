"""How many threads a batch gets, on a simulated machine."""

from zsmith import ThreadCount


def counts(threads, free_cores, batches, start=0):
    """Run batches of half a second, and list the threads of each."""
    used = []
    for number in range(batches):
        now = start + 0.5 * number
        used.append(threads.at(now))
        threads.record(now, now + 0.5, 0.5 * 0.97 * min(used[-1], free_cores))
    return used


def test_an_idle_machine_keeps_all_threads():
    assert set(counts(ThreadCount(8), 8, 100)) == {8}


def test_a_busy_machine_gets_as_many_as_it_has_cores_and_all_are_seldom_tried():
    used = counts(ThreadCount(8), 2, 500)
    assert used[:3] == [8, 4, 2] and used.count(2) > 450


def test_all_threads_come_back_once_the_other_program_has_ended():
    threads = ThreadCount(2)
    assert counts(threads, 1, 300)[-1] == 1
    assert counts(threads, 2, 34, start=150)[-1] == 2


def test_a_stall_costs_half_the_threads_for_a_second():
    threads = ThreadCount(8)
    threads.record(0, 0.005, 0)
    assert threads.at(0.005) == 8
    threads.record(1, 3, 0.1)
    assert (threads.at(3), threads.at(4.1)) == (4, 8)
