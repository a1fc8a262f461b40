"""Each entry's mistake made in other ways, and errors that have nothing to do with the book.

The names that the snippets use are defined in running.py.
"""

from tests.diagnosis.errors.running import mistake_error

BY_ENTRY = {
    "ragged-lists": [
        "torch.FloatTensor([[[1], [2]], [[3], [4, 5]]])",
        "torch.as_tensor([np.ones(120), np.ones(31)])",
    ],
    "ragged-array": [
        "np.asarray([[[1, 2]], [[3, 4], [5, 6]]], dtype=float)",
        "np.stack(rows)",
        "np.vstack([row[:, 0] for row in rows])",
        "torch.from_numpy(np.array(tokens := [[1, 2], [3]], dtype=object))",
        "np.array([[1, 2], [3]], dtype=object).astype(np.float32)",
        "default_collate([np.array(tokens := [[1, 2], [3]], dtype=object)])",
    ],
    "list-of-tensors": ["torch.Tensor(rows)", "torch.tensor([lengths, lengths[:2]])"],
    "stack-ragged": [
        "default_collate([(np.ones(12), 0), (np.ones(7), 1)])",
        "list(DataLoader(rows, batch_size=4, num_workers=1))",
        "torch.stack([torch.ones(9, 3, 8, 8), torch.ones(5, 3, 8, 8)])",
        "torch.stack([row[..., None] for row in rows])",
    ],
    "pad-needs-tensors": [
        "pad_sequence([np.ones(2), np.ones(3)])",
        "pack_sequence([[1, 2], [3]])",
        "pack_sequence([np.ones(2), np.ones(1)])",
        "torch.stack([row.tolist() for row in rows])",
    ],
    "no-rows": ["pack_sequence([])", "pack(data[:0], lengths[:0])"],
    "row-shorter-than-slot": ["data[0] = rows[1]", "ids[1, :3] = lengths"],
    "images-of-two-sizes": [
        "default_collate([torch.ones(3, 9, 8, 8), torch.ones(3, 5, 8, 6)])",
        "np.array([np.ones((8, 6, 3)), np.ones((5, 6, 3))])",
        "list(DataLoader([torch.ones(3, 8, 8), torch.ones(3, 9, 9)], 2, num_workers=1))",
    ],
    "gathering-unequal-batches": ["gather_in_two_processes(3, 50)"],
    "too-many-widths": [  # the warning that it logs
        "import logging.handlers; kept = logging.handlers.BufferingHandler(9)\n"
        "(log := logging.getLogger('torch._dynamo.convert_frame')).addHandler(kept)\n"
        "compiled = torch.compile(lambda x: x + 1, dynamic=False, backend='eager')\n"
        "[compiled(torch.ones(width)) for width in range(2, 20)]; log.removeHandler(kept)\n"
        "raise RuntimeError(kept.buffer[0].getMessage())"
    ],
    "ignored-label-as-index": ["torch.zeros(5, 5)[lengths - 3, lengths * 0 - 100]"],
    "mask-for-other-steps": ["attend(key_padding_mask=mask[:, :2])"],
    "mask-from-earlier-batch": ["torch.ones(4, 2, 7, 7) + torch.ones(9, 9)"],
    "pad-value-does-not-fit": [
        "pad_sequence([row.byte() for row in rows], padding_value=-100)",
        "pad_sequence([row.half() for row in rows], padding_value=-1e9)",
        "mask.int().masked_fill(~mask, float('-inf'))",
    ],
    "pad-value-not-a-number": ["pad_sequence(rows, padding_value='<pad>')"],
    "ragged-on-another-axis": ["pad_sequence([rows[0], torch.tensor([])])"],
    "unsorted-lengths": ["pack_sequence(rows[::-1])"],
    "empty-row": ["pack(lengths=[7, 5, 2, -1])", "pack_sequence([torch.ones(0)])"],
    "lengths-off-cpu": ["pad_packed_sequence(packed._replace(batch_sizes=lengths.float()))"],
    "lengths-not-flat": [
        "pack(data[:1], lengths[:1].squeeze())",
        "pack(lengths=mask, enforce_sorted=False)",
    ],
    "lengths-and-rows-differ": [
        "pack(lengths=lengths[:3])",
        "pack(lengths=[7, 5, 2, 2, 1], enforce_sorted=False)",
        "pack(data.transpose(0, 1), [1] * 7, batch_first=False, enforce_sorted=False)",
    ],
    "length-above-width": [
        "pad_packed_sequence(pack(data[:, :6]))",
        "pad_packed_sequence(pack(data[:, :6, 0]))",
    ],
    "pack-needs-padded": ["pack(rows, enforce_sorted=False)"],
    "packed-into-layer": [
        *(f"nn.{layer}(packed)" for layer in ["Dropout()", "ReLU()", "LayerNorm(3)"]),
        "nn.Embedding(9, 3)(pack(mask.long()))",
        "nn.Conv1d(3, 6, 1)(packed)",
        "F.cross_entropy(packed.data, pack(mask.long()))",
        "torch.cat([packed, packed])",
        "packed.data + packed",
    ],
    "packed-has-no-shape": ["packed.shape", "nn.BatchNorm1d(3)(packed)", "packed.mean(1)"],
    "packed-sliced": ["pad_packed_sequence(packed)[:, 0]", "packed[0, 1]"],
    "batch-sizes-off-cpu": ["PackedSequence(packed.data, packed.batch_sizes.to('meta'))"],
    "nothing-to-unpack": ["pad_packed_sequence(make()(packed))", "pad_packed_sequence(rows)"],
    "pair-used-as-tensor": [
        "nn.Sequential(make(), nn.ReLU())(data)",
        "nn.Conv1d(3, 6, 1)(pad_packed_sequence(packed))",
        "pad_packed_sequence(packed).shape",
        "h = (data, data)\nlast = h.squeeze(0)",
        "hn = (data, data)\nF.dropout(hn)",
        "output = make()(data); output.view(4, -1)",
        "output = make()(data); nn.Linear(6, 2)(output)",
    ],
    "padded-used-as-tensor": [
        "from varlen_tutorial import pad; pad(rows).shape",
        "from varlen_tutorial import pad; nn.Conv1d(2, 2, 1)(pad(rows))",
    ],
    "narrower-than-mask": [
        "data * wide_mask[..., None]",
        "(data * wide_mask[..., None]).sum(1) / lengths[:, None]",
        "data[..., 0].masked_fill_(~wide_mask, 0)",
        "data[wide_mask]",
        "(data @ data.mT).masked_fill(~wide_mask[:, None], 0)",
        "attend(key_padding_mask=wide_mask)",
        "torch.cat([unpacked, torch.ones(4, 9, 1)], dim=-1)",
        "torch.bmm(wide_mask[:, None].float(), data)",
    ],
    "narrower-than-targets": [
        "F.cross_entropy(unpacked.mT, wide_mask.long())",
        "F.nll_loss(unpacked.flatten(0, 1), wide_mask.flatten().long())",
        "F.binary_cross_entropy_with_logits(mask.float(), wide_mask.float())",
        "F.binary_cross_entropy(mask.float(), wide_mask.float())",
    ],
    "reshaped-to-old-width": [
        "unpacked.view(4, 9, 3)",
        "unpacked.reshape(4, 9, 3)",
        "unpacked.view(36, -1)",
    ],
    "view-of-unpacked": ["output = data.transpose(0, 1); output.view(-1, 3)"],
    "layer-needs-fixed-width": ["nn.LayerNorm([9, 3])(padded)"],
    "state-restored-on-wrong-axis": [
        "h_n = make()(packed)[1]; h_n.index_select(0, lengths.argsort())"
    ],
    "input-size": ["nn.LSTMCell(5, 6)(data[:, 0])"],
    "input-dtype": ["nn.LSTM(3, 6)(data, (torch.zeros(1, 7, 6).double(),) * 2)"],
    "state-shape": ["nn.GRUCell(3, 6)(data[:, 0], torch.zeros(9, 6))"],
    "state-pair": [
        "make()(pad_packed_sequence(packed))",
        "gru = make(); output, (h, c) = gru(data)",
        "gru = make(num_layers=3); output, (h, c) = gru(data)",
        "gru = make(); output, h, c = gru(data)",
    ],
    "pad-id-out-of-range": [
        "nn.Embedding(9, 3)(torch.tensor([9]))",
        "nn.Embedding(9, 3, padding_idx=9)",
        "table = nn.Embedding(2, 3)\ntable(tokens := ids)",
        "F.embedding(ids, torch.ones(2, 3))",
        "nn.EmbeddingBag(9, 3)(torch.tensor([[1, -1]]))",
    ],
    "float-ids": ["nn.Embedding(9, 3)(mask)", "nn.EmbeddingBag(9, 3)(mask.double())"],
    "pad-label-out-of-range": [
        "F.nll_loss(padded.transpose(1, 2), torch.full((4, 7), 3))",
        "y = ids + 1\nF.cross_entropy(data.reshape(-1, 3), y.reshape(-1))",
        "F.one_hot(tokens := ids, 2)",
        "F.one_hot(torch.tensor([1, -100]))",
        "F.binary_cross_entropy(mask.float(), mask.float() - 1)",
    ],
    "float-labels": ["F.cross_entropy(data[:, 0], lengths.int())"],
    "classes-on-wrong-axis": ["F.nll_loss(data, mask.long())"],
    "index-at-length": [
        "data.gather(1, lengths.view(4, 1, 1))",
        "data.gather(1, (lengths * 0 - 1).view(4, 1, 1))",
        "data.transpose(0, 1)[lengths, torch.arange(4)]",
        "data.index_select(1, lengths)",
    ],
    "ctc-lengths": ["ctc(input_lengths=-lengths)"],
    "ctc-batch-first": ["F.ctc_loss(data, mask[:, :1].long(), lengths, torch.ones(4).long())"],
    "mask-not-bool": [
        "data.masked_fill(mask[..., None].float(), 0)",
        "data.masked_select(mask[..., None].long())",
        "torch.where(mask[..., None].long(), data, 0)",
        "attend(key_padding_mask=mask.long())",
        "F.scaled_dot_product_attention(data, data, data, mask[:, None].long())",
        "~mask.float()",
    ],
    "mask-subtracted": ["mask - mask", "-mask"],
    "fill-overflows": ["data.bfloat16().masked_fill(~mask[..., None], -1e40)"],
    "max-of-empty-row": ["padded[:, :0].max(dim=1)", "rows[0][:0].max()"],
    "shorter-than-kernel": [
        "nn.Conv2d(1, 6, (9, 3))(data[:, None])",
        "nn.MaxPool1d(9)(data.transpose(1, 2))",
        "nn.AvgPool1d(9)(data.transpose(1, 2))",
        "padded.unfold(1, 9, 1)",
    ],
    "channels-first": ["nn.BatchNorm1d(3)(padded)"],
    "one-token-to-normalise": ["nn.InstanceNorm1d(3)(data[:, :1].transpose(1, 2))"],
    "key-padding-mask-shape": [
        "attend(key_padding_mask=wide_mask)",
        "attend(key_padding_mask=mask[:, None])",
        "encoder_layer()(torch.ones(4, 7, 4), src_key_padding_mask=~mask.T)",
        "nn.TransformerEncoder(encoder_layer(), 1)(torch.ones(4, 7, 4), None, ~wide_mask)",
    ],
    "attention-mask-shape": [
        "attend(attn_mask=torch.ones(2, 7, 7))",
        "attend(attn_mask=torch.ones(4, 1, 7, 7))",
        "encoder_layer()(torch.ones(4, 7, 4), src_mask=~mask)",
    ],
    "collate-lists": ["default_collate([{'ids': [1, 2]}, {'ids': [1]}])"],
    "collate-whole-samples": ["pad_sequence([{'ids': row} for row in rows])"],
    "batch-sampler-options": ["DataLoader(rows, batch_size=2, batch_sampler=[[0, 1]])"],
    "collate-not-picklable": [
        "def loader():\n"
        "    return DataLoader(rows, collate_fn=lambda rows: rows, **options)\n"
        "options = dict(num_workers=1, multiprocessing_context='spawn'); list(loader())",
        "import pickle, sys, types, unittest.mock\n"
        "with unittest.mock.patch.dict(sys.modules, __main__=types.ModuleType('__main__')):\n"
        "    pickle.loads(b'c__main__\\npad_collate\\n.')",
    ],
    "pad-scalars": [
        "pad_sequence([1, 2])",
        "pad_sequence(lengths)",
        "pack_sequence(list(lengths))",
    ],
    "packing-compiled": ["torch.compile(make(), fullgraph=True, backend='eager')(data)"],
    "batches-concatenated": [
        "torch.cat([padded, padded[:, :5]])",
        "torch.cat([mask, wide_mask])",
        "generated = [ids, ids[:, :4]]\ntorch.cat(generated)",
        "predictions = [ids, ids[:, :4]]\nnp.concatenate(predictions)",
    ],
    "missing-feature-axis": [
        "data * mask",
        "data.sum(dim=1).div(lengths)",
        "data.masked_fill(~mask, 0)",
        "data.masked_fill_(~mask, 0)",
        "(data * mask[..., None]).sum(1) / mask.sum(1)",
    ],
    "mask-lacks-heads": [
        "F.scaled_dot_product_attention(data, data, data, mask)",
        "scores = torch.ones(4, 2, 7, 7); scores.masked_fill(mask == 0, -1e9)",
        "scores = torch.ones(4, 2, 7, 7); scores.masked_fill_(mask == 0, -1e9)",
    ],
    "causal-hint-alone": ["encoder_layer().train()(torch.ones(4, 7, 4), is_causal=True)"],
    "two-directions-into-linear": ["nn.Linear(6, 2)(make(bidirectional=True)(packed)[0].data)"],
    "no-pad-token": [
        "from transformers import DataCollatorForLanguageModeling as Collator\n"
        "bare = tokenizer(); bare.pad_token = None; Collator(bare, mlm=False)([[1, 2], [1]])"
    ],
    "tensors-without-padding": [
        "tokenizer()(['tea is', 'tea'], padding='max_length', max_length=3, return_tensors='pt')"
    ],
    "collator-gets-text": ["tokenizer().pad([{'text': 'tea'}])"],
    "extra-batch-axis": [
        "pretrained('Bert')(ids[:, None])",
        "default_collate([tokenizer()(text, return_tensors='pt') for text in ('tea is', 'tea')])",
    ],
    "words-taken-for-a-pair": ["tokenizer()(['tea', None])"],
    "stride-fills-the-window": [
        "tokenizer()('tea is ready', truncation=True, max_length=4, stride=2)"
    ],
    "text-too-long": [
        *(f"pretrained('{name}')(ids.repeat(1, 2))" for name in ("Bert", "DistilBert", "Roberta")),
        "pretrained('Bert')(ids.repeat(1, 2), token_type_ids=ids.repeat(1, 2) * 0)",
        "pretrained('GPT2', 'LMHeadModel').generate(ids, min_new_tokens=5, max_new_tokens=5)",
        "positions = torch.ones(1, 5, 3); data + positions[:, :7]",
    ],
    "embedding-not-resized": [f"pretrained('{name}')(ids + 7)" for name in ("Bert", "Llama")],
    "labels-not-per-token": [
        "pretrained('Llama', 'ForCausalLM')(ids, labels=ids[:, :3].contiguous())",
        "word_labels = ids[:, :5]; F.cross_entropy(data.flatten(0, 1), word_labels.flatten())",
        "word_labels = ids[:, :5]; data.argmax(2) == word_labels",
    ],
    "collator-leaves-labels": [
        "samples = [dict(input_ids=row, pos_tags=row) for row in ([1, 2], [1])]\n"
        "tokenizer().pad(samples, return_tensors='pt')"
    ],
    "batch-not-unpacked": [
        "pretrained('Llama')(ids.tolist())",
        "pretrained('Bert')(tokenizer()('tea', return_tensors='pt'))",
        "pretrained('GPT2', 'LMHeadModel').generate(tokenizer()('tea', return_tensors='pt'))",
    ],
    "ctc-target-lengths": [
        "ctc(targets=ids.flatten())",
        "ctc(target_lengths=lengths[:2])",
        "ctc(target_lengths=-lengths)",
    ],
    "ctc-lengths-not-integers": ["ctc(target_lengths=[1] * 4)", "ctc(target_lengths=lengths / 7)"],
    "clips-with-time-last": [
        "torch.stack([row.T for row in rows])",
        "default_collate([torch.ones(1, 80, 31), torch.ones(1, 80, 20)])",
    ],
    "clip-shorter-than-window": ["torch.stft(torch.ones(100), 400, return_complex=True)"],
    "spectrogram-narrower-than-kernel": [
        "nn.Conv2d(1, 4, 3)(torch.ones(1, 1, 2, 80))",
        "nn.MaxPool2d(2)(torch.ones(1, 1, 40, 1))",
    ],
}

# Made with nn.RNN, nn.GRU and nn.LSTM in turn, which often word them differently.
WITH_EVERY_CELL = {
    "length-above-width": ["make(bidirectional=True)(pack(data[:, :6]))"],
    "input-axes": ["make()(data[None])", "make()(data[0, :, 0])"],
    "input-size": ["make(5, 6)(data)", "make(5, 6)(packed)"],
    "input-dtype": ["make()(data.long())", "make()(pack(data.double()))"],
    "input-device": ["make()(data.to('meta'))", "make()(data, state(1, 4, 6, device='meta'))"],
    "width-zero": ["make()(data[:, :0])"],
    "lengths-given-to-rnn": ["make()(data, mask=mask)", "make()(data, lengths)", "make()(rows)"],
    "nested-into-rnn": [
        "make()(torch.nested.nested_tensor(rows, layout=torch.jagged))",
        "Cell(3, 6)(torch.nested.nested_tensor(rows, layout=torch.jagged))",
        "make()(torch.nested.nested_tensor(rows))",
    ],
    "state-shape": [
        "make()(data, state(4, 1, 6))",
        "make()(packed, state(1, 9, 6))",
        "make()(pack(enforce_sorted=False), state(1, 2, 6))",
    ],
    "state-layers": ["make(num_layers=2)(data, state(1, 4, 6))"],
    "state-axes": ["make()(data, state(4, 6))", "make()(data[0], state(1, 4, 6))"],
    "state-not-detached": [
        "rnn = make(); output, carried = rnn(packed); output.data.sum().backward()\n"
        "rnn(packed, carried)[0].data.sum().backward()"
    ],
}

# A packed LSTM checks nothing, so its messages are its own.
WITH_AN_LSTM = {
    "state-slots": [
        "make(num_layers=2)(packed, state(1, 4, 6))",
        "make(bidirectional=True)(packed, state(1, 4, 6))",
    ],
    "state-axes": ["make()(pack(enforce_sorted=False), state(4, 6))"],
    "state-pair": ["make()(data, torch.zeros(1, 4, 6))", "make()(packed, torch.zeros(1, 4, 6))"],
    "input-size": ["make(1, 6)(pack(data[..., 0]))"],
}

# The package's own errors, and the name of the section that each should lead to.
OWN = {
    "vt.pad([])": "padding-helpers",
    "vt.masked_mean(data, lengths + 9)": "pooling",
    "vt.pack(data, lengths - 2)": "run-rnn",
    "vt.restore_order(data, [0, 0, 1, 2])": "ordering-helpers",
    "vt.run_rnn(make(), data, lengths[:2])": "run-rnn",
    "vt.fast_rnn(make(), data, lengths[:2])": "fast-rnn",
    "vt.varlen_attention(data, data, data, lengths)": "only-the-blocks",
    "vt.concatenate([data, ids])": "end-to-end",
    "list(DataLoader([(data,), (ids,)], 2, collate_fn=vt.Collate({0: 0})))": "collate-helper",
    "vt.BucketBatchSampler(lengths, max_tokens=3)": "bucketing",
    "vt.check_batch_invariance(make(), [])": "checker",
    "list(vt.bucket_stream(rows, max_tokens=3))": "streams",
    "vt.explain(3)": "explain",
}

UNRELATED = [
    "1 / 0",
    "{}['lengths']",
    "[][0]",
    "int('pad')",
    "None.size()",
    "open('no such file')",
    "import no_such_module",
    "undefined_name",
    "[1, 2][:, 0]",
    "(1, 2)['a']",
    "(1, 2).dimension",
    "(1, 2).append(3)",
    "(3)()",
    "a, b, c = range(9)",
    "assert len(rows) == 0",
    "raise StopIteration",
    "np.ones((2, 3)) + np.ones((4, 5))",
    "np.ones(3)[7]",
    "np.ones(6).reshape(4, 4)",
    "nn.ModuleList().dim",
    "torch.stack([])",
    "data.sum(dim=5)",
    "data[0, 0, 9]",
    "data[:, 70]",
    "data.sum().backward()",
    "data.requires_grad_().numpy()",
    "bool(data)",
    "nn.Linear(3, 6).load_state_dict({})",
    "torch.optim.SGD([], lr=0.1)",
    "DataLoader(rows, sampler=[0], shuffle=True)",
    "default_collate([None])",
    "torch.ones(2, 16, 6, 6).view(-1, 400)",
    "nn.Conv2d(3, 8, 3)(torch.ones(1, 1, 8, 8))",
    "nn.Conv2d(3, 8, 3)(torch.ones(1, 3, 2, 2))",
    "nn.Conv2d(3, 8, 3)(torch.ones(1, 3, 8, 8).byte())",
    "nn.MaxPool2d(3)(torch.ones(1, 3, 2, 2))",
    "nn.BatchNorm2d(3)(torch.ones(1, 3, 1, 1))",
    "F.cross_entropy(torch.ones(2, 5, 8, 8), torch.ones(2, 9, 9).long())",
]

# Not about sequences either, but in words that an entry also has.
LOOK_ALIKES = [
    "torch.stack([torch.ones(3, 32, 32), torch.ones(3, 28, 28)])",
    "torch.stack([torch.ones(3, 32, 32), torch.ones(1, 32, 32)])",
    "torch.stack([torch.ones(32, 32), torch.ones(28, 28)])",
    "torch.stack([torch.ones(32, 32), torch.ones(28, 320)])",
    "torch.cat([torch.ones(1, 3, 8, 8), torch.ones(1, 3, 9, 9)], dim=1)",
    "torch.ones(3, 8, 8) + torch.ones(3, 9, 9)",
    "nn.Linear(400, 10)(torch.ones(2, 576))",
    "nn.Linear(3, 10)(data.double())",
    "F.cross_entropy(torch.ones(2, 10), torch.tensor([10, 1]))",
    "nn.BatchNorm1d(3)(data[:1, 0])",
    "torch.ones(3).narrow(0, 2, 5)",
    "torch.ones(10).view(3, 4)",
    "torch.ones(10).view(3, 4, 1)",
    "float(data)",
    "a, b = 'abc'",
    "[].size",
    "out = torch.ones(2, 512); nn.Linear(256, 10)(out)",
    "hidden = torch.ones(2, 64); nn.Linear(32, 1)(hidden)",
    "scores = torch.ones(3); scores[len(scores)]",
    "table = torch.ones(5, 3); wavelength = torch.ones(5); table * wavelength",
    "user_embedding = nn.Embedding(5, 3); user_embedding(torch.tensor([5]))",
    "features = torch.ones(5, 3); torch.cat([features, features.T])",
    "default_collate([torch.ones(3, 8, 8), torch.ones(3, 8, 9)])",
    "for x, y in [(1, 2, 3)]: pass",
    "['cat', 'dog'][[0, 1]]",
    "torch.zeros(10, 3)[10]",
    "F.binary_cross_entropy_with_logits(torch.zeros(4, 1), torch.zeros(4))",
    "fake = nn.Linear(2, 2)(torch.ones(2)).tanh().sum(); fake.backward(); fake.backward()",
    "image, mask = torch.ones(3, 8, 8), torch.ones(8, 9); image * mask",
    "(1, 2)[0, 1]",
    "a, b = [1]",
    "weight = torch.ones(4, 6); weight * mask",
    "state, idx = torch.ones(4), torch.tensor([4]); state[idx]",
    "def f():\n    return nn.Linear(12, 2)(torch.zeros(2, 3, 4, 4).flatten(1))\nf()",
]


def cases():
    """Every mistake above, as (entry name, snippet, kind of RNN)."""
    tables = [(BY_ENTRY, "GRU"), (WITH_AN_LSTM, "LSTM")]
    tables += [(WITH_EVERY_CELL, cell) for cell in ("RNN", "GRU", "LSTM")]
    return [
        (name, snippet, cell)
        for table, cell in tables
        for name, snippets in table.items()
        for snippet in snippets
    ]


def errors():
    return [mistake_error(snippet, cell) for _, snippet, cell in cases()]
