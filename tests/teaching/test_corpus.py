from statistics import median

import pytest

from varlen_tutorial.teaching.corpus import LANGUAGES, load_corpus, split_by_message_id


@pytest.fixture(scope="module")
def corpus():
    return load_corpus()


def test_the_corpus_is_the_one_the_chapters_describe(corpus):
    lengths = [len(message.text) for message in corpus]
    assert (len(corpus), min(lengths), median(lengths), max(lengths)) == (5334, 2, 37, 807)
    assert {message.language for message in corpus} == set(LANGUAGES.values())


def test_texts_are_distinct_tidy_and_translated(corpus):
    assert len({message.text for message in corpus}) == len(corpus)
    for text, _, message_id in corpus:
        assert text == " ".join(text.split()) != message_id


def test_the_split_loses_nothing_and_keeps_translations_together(corpus):
    training, held_out = split_by_message_id(corpus)
    assert sorted(training + held_out) == sorted(corpus)
    assert not {m.message_id for m in training} & {m.message_id for m in held_out}
    assert 0.17 < len(held_out) / len(corpus) < 0.23
    assert {message.language for message in held_out} == set(LANGUAGES.values())


def test_a_message_keeps_its_side_in_any_part_of_the_corpus(corpus):
    part = corpus[::-3]
    expected = set(split_by_message_id(corpus)[1]) & set(part)
    assert set(split_by_message_id(part)[1]) == expected
