import threading

import pytest

from mboe_core.readers.documents import Document
from mboe_core.runtime import parallel
from mboe_core.runtime.parallel import map_batches

PATIENCE = 30


def batch(number):
    return [Document(str(number), "ten letter", "en")]


def test_answers_keep_their_order_when_a_later_one_is_ready_first():
    second_is_done = threading.Event()

    def answer(documents):
        if documents[0].id == "0":
            assert second_is_done.wait(PATIENCE)
        second_is_done.set()
        return documents[0].id

    assert list(map_batches(answer, map(batch, range(20)), 2)) == [(batch(at), str(at)) for at in range(20)]


def test_an_answer_does_not_wait_for_the_next_line_of_a_feed():
    is_answered = threading.Semaphore(0)

    def feed():
        for number in range(3):
            yield batch(number)
            assert is_answered.acquire(timeout=PATIENCE)

    assert len([is_answered.release() for _ in map_batches(len, feed(), 4)]) == 3


@pytest.mark.parametrize(("characters", "most"), [(parallel.CHARACTERS_PER_WORKER, 5), (10, 2), (1, 1)])
def test_reading_stays_a_bounded_way_ahead(monkeypatch, characters, most):
    monkeypatch.setattr(parallel, "CHARACTERS_PER_WORKER", characters)
    ahead = []
    seen = []

    def batches():
        for number in range(200):
            ahead.append(number + 1 - len(seen))
            yield batch(number)

    for documents, _ in map_batches(len, batches(), 2):
        seen.append(documents)
    assert seen == list(map(batch, range(200)))
    assert max(ahead) <= most


@pytest.mark.parametrize("failing", ["reading", "answering"])
def test_an_error_comes_after_the_answers_before_it(failing):
    def check(step, number):
        if (step, number) == (failing, 3):
            raise ValueError(step)
        return number

    batches = (batch(check("reading", number)) for number in range(100))
    answers = map_batches(lambda documents: check("answering", int(documents[0].id)), batches, 2)
    assert [next(answers)[1] for _ in range(3)] == [0, 1, 2]
    with pytest.raises(ValueError, match=failing):
        next(answers)


def test_stopping_early_leaves_no_thread():
    before = set(threading.enumerate())
    answers = map_batches(len, map(batch, range(10**9)), 2)
    next(answers)
    answers.close()
    assert set(threading.enumerate()) <= before
