"""Learn about rows that may be on disk or on other machines, in few passes over them.

A question is a small summary of each chunk, and a way to merge two summaries. An inquiry is a
generator that yields questions and is sent their answers, so it reads like code that has the rows
at hand. The inquiries about different columns run side by side, and share each pass.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from downslope.errors import DataError

if TYPE_CHECKING:
    from downslope.rows.shelves import Shelf

Finding = TypeVar("Finding")

_CELLS_IN_ANSWERS = 2**23


class Question(NamedTuple):
    """Its functions run where the chunks are, so they must not close over a shelf.

    Attributes:
        look: A chunk's answer, which is not None. It may raise DataError.
        merge: The answer for some rows and the rows after them. It may change its first argument.
            How rows are grouped must make no difference.
        is_final: Whether an answer is one that no later row can change.
    """

    look: Callable[[Any], Any]
    merge: Callable[[Any, Any], Any] = operator.iadd
    is_final: Callable[[Any], Any] | None = None


Inquiry: TypeAlias = Generator[Question, Any, Finding]


def together(*questions: Question) -> Question:
    """One question, whose answer lists the answers to these."""
    return Question(
        lambda chunk: [question.look(chunk) for question in questions],
        partial(_all_merged, questions),
    )


def first_entries(look: Callable[[Any], list[Any]], most: int) -> Question:
    """The start of what `look` lists for all the chunks."""
    return Question(look, lambda a, b: (a + b)[:most], lambda entries: len(entries) >= most)


def distinct(look: Callable[[Any], NDArray[Any]], most: int) -> Question:
    """The distinct numbers that `look` finds in all the chunks, or any `most` of them."""
    return Question(
        lambda chunk: _unique(look(chunk), "quicksort")[:most],
        lambda a, b: _unique(np.concatenate([a, b]), "stable")[:most],  # merges two sorted runs
        lambda found: len(found) == most,
    )


def _unique(numbers: NDArray[Any], method: Any) -> NDArray[Any]:
    """`np.unique` hashes whole numbers, which is many times slower than sorting them."""
    ordered = np.sort(numbers, kind=method)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


def ask(shelf: Shelf[Any], question: Question) -> Any:
    """The answer for all the rows, from one pass."""
    (answer,) = _one_pass(shelf, [question])
    if isinstance(answer, DataError):
        raise answer
    return answer


def inquire(
    shelf: Shelf[Any], inquiries: Iterable[Inquiry[Finding]], cells_each: int
) -> list[Finding]:
    """What each inquiry finds. Only so many run at once that answers of `cells_each` stay small."""
    at_once = max(1, _CELLS_IN_ANSWERS // cells_each)
    unstarted = enumerate(inquiries)
    findings: dict[int, Finding] = {}
    waiting: list[tuple[int, Inquiry[Finding], Question]] = []

    def resume(position: int, inquiry: Inquiry[Finding], answer: Any) -> None:
        try:
            failed = isinstance(answer, DataError)
            question = inquiry.throw(answer) if failed else inquiry.send(answer)
            waiting.append((position, inquiry, question))
        except StopIteration as end:
            findings[position] = end.value

    while True:
        while starting := list(islice(unstarted, at_once - len(waiting))):
            for position, inquiry in starting:
                resume(position, inquiry, None)
        if not waiting:
            return [findings[position] for position in range(len(findings))]
        asked = waiting.copy()
        waiting.clear()
        answers = _one_pass(shelf, [question for _, _, question in asked])
        for (position, inquiry, _), answer in zip(asked, answers, strict=True):
            resume(position, inquiry, answer)


def _one_pass(shelf: Shelf[Any], questions: Sequence[Question]) -> list[Any]:
    """Each question's answer, or else the first error that it met."""
    return shelf.reduced(partial(_answer_run, questions), partial(_all_merged, questions))


def _answer_run(questions: Sequence[Question], chunks: Iterable[Any]) -> list[Any]:
    answers: list[Any] = [None] * len(questions)
    for chunk in chunks:
        for i, question in enumerate(questions):
            if _is_open(question, answers[i]):
                try:
                    answers[i] = _merged(question, answers[i], question.look(chunk))
                except DataError as error:
                    answers[i] = error.with_traceback(None)
    return answers


def _is_open(question: Question, answer: Any) -> bool:
    if answer is None or isinstance(answer, DataError):
        return answer is None
    return not (question.is_final and question.is_final(answer))


def _merged(question: Question, earlier: Any, later: Any) -> Any:
    if earlier is None or isinstance(later, DataError):
        return later
    return question.merge(earlier, later)


def _all_merged(questions: Sequence[Question], earlier: list[Any], later: list[Any]) -> list[Any]:
    triples = zip(questions, earlier, later, strict=True)
    return [_merged(q, a, b) if _is_open(q, a) else a for q, a, b in triples]
