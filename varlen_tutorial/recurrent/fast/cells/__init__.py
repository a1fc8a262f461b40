"""The equations of each cell for the by-hand route, under torch's ``rnn.mode``."""

from varlen_tutorial.recurrent.fast.cells.gru import GRU
from varlen_tutorial.recurrent.fast.cells.lstm import LSTM
from varlen_tutorial.recurrent.fast.cells.rnn import RNN_RELU, RNN_TANH

CELLS = {"RNN_TANH": RNN_TANH, "RNN_RELU": RNN_RELU, "GRU": GRU, "LSTM": LSTM}
