import pytest
import torch
from torch import nn
from torch.testing import assert_close

from varlen_tutorial import final_hidden, merge_directions, pad, run_rnn


@pytest.mark.parametrize("cell", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_final_hidden_is_where_each_direction_ends(device, cell, layers, bidirectional):
    rnn = cell(2, 5, layers, bidirectional=bidirectional).to(device)
    rows = [torch.randn(n, 2).to(device) for n in (2, 1, 4)]
    outputs = [rnn(row)[0] for row in rows]
    expected = torch.stack([torch.cat([output[-1, :5], output[0, 5:]]) for output in outputs])
    assert_close(final_hidden(rnn, run_rnn(rnn, *pad(rows))[1]), expected)


@pytest.mark.parametrize("projection", [0, 3])
def test_a_two_way_encoder_starts_a_decoder_without_mixing_rows(device, projection):
    encoder = nn.LSTM(2, 5, 2, bidirectional=True, proj_size=projection).to(device, torch.float64)
    decoder = nn.LSTM(2, 10, 2, proj_size=2 * projection).to(device, torch.float64)
    rows = [torch.randn(n, 2).to(device, torch.float64) for n in (2, 1, 4)]
    start = rows[0].new_ones(1, 3, 2)
    output, _ = decoder(start, merge_directions(encoder, run_rnn(encoder, *pad(rows))[1]))
    for index, row in enumerate(rows):
        state = [torch.stack([s[:2].flatten(), s[2:].flatten()]) for s in encoder(row)[1]]
        assert_close(output[:, index], decoder(start[:, index], tuple(state))[0])


def test_a_one_way_state_is_merged_already():
    state = torch.randn(2, 3, 5)
    assert_close(merge_directions(nn.GRU(1, 5, 2), state), state)


@pytest.mark.parametrize("helper", [final_hidden, merge_directions])
def test_an_output_is_not_taken_for_a_state(helper):
    gru = nn.GRU(2, 5, batch_first=True)
    result = gru(torch.ones(3, 4, 2))
    with pytest.raises(ValueError, match=r"has shape \(3, 4, 5\)"):
        helper(gru, result[0])
    with pytest.raises(TypeError, match="one tensor"):
        helper(gru, result)
