"""The small examples that readers arrive with, each with its known answer."""

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pack_sequence, pad_packed_sequence
from torch.testing import assert_close

import varlen_tutorial as vt

A, B, C = [[1], [2], [3]], [[4], [5]], [[6]]


def test_ragged_lists_make_no_tensor_but_pad_takes_them():
    with pytest.raises(ValueError, match=r"expected sequence of length 3 at dim 1 \(got 2\)"):
        torch.FloatTensor([A, B, C])
    rnn = nn.RNN(1, 3, batch_first=True)
    output, _ = vt.run_rnn(rnn, *vt.pad([A, B, C], dtype=torch.float32))
    assert_close(output[:1], rnn(torch.FloatTensor([A]))[0])


@pytest.mark.parametrize(
    ("rows", "fields"),
    [
        ([A, B, C], [[1, 4, 6, 2, 5, 3], [3, 2, 1], [0, 1, 2], [0, 1, 2]]),
        ([[1, 2, 3, 4], [5]], [[1, 5, 2, 3, 4], [2, 1, 1, 1], [0, 1], [0, 1]]),
        ([[9], [1, 2, 3, 4], [5, 6]], [[1, 5, 9, 2, 6, 3, 4], [3, 2, 1, 1], [1, 2, 0], [2, 0, 1]]),
    ],
)
def test_packed_fields(rows, fields):
    assert [field.flatten().tolist() for field in vt.pack(*vt.pad(rows))] == fields


def test_the_short_row_first_needs_sorting():
    rows = [torch.ones(1, 1), torch.ones(4, 1)]
    with pytest.raises(RuntimeError, match="sorted in decreasing order"):
        pack_sequence(rows)
    assert vt.run_rnn(nn.RNN(1, 3), *vt.pad(rows))[1].shape == (1, 2, 3)


def test_three_sentences_of_word_vectors():
    rows = [torch.ones(n, 300) for n in (25, 22, 15)]
    assert nn.utils.rnn.pad_sequence(rows).shape == (25, 3, 300)
    assert vt.pad(rows).data.shape == (3, 25, 300)


def test_unsorted_rows_through_a_gru():
    data, lengths = vt.pad([[9.0], [1, 2, 3, 4], [5, 6]])
    output, _ = vt.run_rnn(nn.GRU(1, 1), data[..., None], lengths)
    assert output.shape == (3, 4, 1)
    assert torch.equal(output[..., 0] != 0, data != 0)


def test_the_state_of_a_one_word_sentence():
    ids, lengths = vt.pad([[1] * n for n in range(6, 0, -1)])
    data, rnn = nn.Embedding(2, 4, padding_idx=0)(ids), nn.RNN(4, 3, batch_first=True)
    padded_output, _ = rnn(data)
    state = vt.run_rnn(rnn, data, lengths)[1][0, 5]
    assert_close(state, padded_output[5, 0])
    assert not torch.allclose(state, padded_output[5, 5], atol=0.01)


def test_a_longest_row_of_135_in_a_width_of_200():
    data, lengths = torch.ones(2, 200, 1), [135, 60]
    assert vt.unpack(vt.pack(data, lengths)).data.shape[1] == 135
    assert vt.unpack(vt.pack(data, lengths), total_length=200).data.shape[1] == 200
    assert vt.run_rnn(nn.LSTM(1, 2), data, lengths)[0].shape[1] == 200


def test_rows_sorted_by_hand_find_their_labels_again():
    ids, lengths = vt.pad([[3, 5, 12, 7, 2], [4, 11, 14], [18, 7, 3, 8, 5, 4]])
    data, gru = nn.Embedding(20, 8, padding_idx=0)(ids), nn.GRU(8, 16)
    order, _ = vt.sort_by_length(lengths)
    packed, h_n = gru(pack_padded_sequence(data[order], lengths[order], batch_first=True))
    output, sorted_lengths = pad_packed_sequence(packed, batch_first=True)
    assert (output.shape, sorted_lengths.tolist()) == ((3, 6, 16), [6, 5, 3])
    restored = vt.restore_order(output, order), vt.restore_order(h_n, order, dim=1)
    assert_close(restored, vt.run_rnn(gru, data, lengths))


def test_lengths_5_and_2_become_3_and_1_under_a_stride():
    convolution = nn.Conv1d(1, 2, kernel_size=3, stride=2, padding=1)
    rows = [torch.randn(5, 1), torch.randn(2, 1)]
    batched = convolution(vt.pad(rows).data.mT).mT
    assert_close(vt.unpad(batched, [3, 1]), [convolution(row.T).T for row in rows])


def test_reversed_rows():
    assert vt.reverse_rows(*vt.pad([[1, 2, 3], [4]])).tolist() == [[3, 2, 1], [4, 0, 0]]
