"""How many threads a batch gets, on a simulated machine."""

from zsmith import ThreadCount


def counts(threads, free_cores, batches):
    used = []
    for _ in range(batches):
        used.append(threads.current)
        threads.record(0.2, 0.2 * 0.97 * min(threads.current, free_cores))
    return used


def test_an_idle_machine_keeps_all_threads():
    assert set(counts(ThreadCount(8), 8, 100)) == {8}


def test_a_busy_machine_gets_as_many_as_it_has_cores_and_all_are_seldom_tried():
    used = counts(ThreadCount(8), 3, 500)
    assert set(used) == {3, 8} and used[1] == 3 and used.count(8) < 15


def test_all_threads_come_back_once_the_other_program_has_ended():
    threads = ThreadCount(2)
    assert counts(threads, 1, 300)[-1] == 1
    assert counts(threads, 2, 85)[-1] == 2


def test_one_short_batch_decides_nothing():
    threads = ThreadCount(4)
    threads.record(0.005, 0)
    assert threads.current == 4
