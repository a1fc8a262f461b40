"""What a traceback's frames say about an error. The patterns are for text with no spaces."""

import re
from typing import NamedTuple

from varlen_tutorial.diagnosis.errors.tracebacks import Frame

SIGNS = {
    # Code that only passes a mistake on. Its own names, such as padding_idx, are no evidence.
    "plumbing": (
        r"packages/(?:torch|numpy)/|torch/(?:nn|utils)/|/lib/python[\d.]+/(?!\w+-packages)"
        r"|transformers/(?:utils/|loss/|tokenization_)|multiprocessing/"
    ),
    "sequence_files": r"nn/(?:modules|utils)/rnn\.py|varlen_tutorial/(?:sequences|recurrent)/",
    "sequences": (
        r"(?<!wave)length|lens(?![a-z])|(?:max|src|tgt)_?len|pad(?:ded|_|\()|pack(?:ed|_)|rnn|lstm|gru|h_n"
        r"|seq(?!uential)|token|input_ids|word|sentence|(?<!con)text|prompt|caption|ctc"
        r"|audio|wave(?!length)|spectro|mel(?:s|_|\)|\[|\.)|mfcc|utterance|series|episode|trajector"
    ),
    # Vision models have these too.
    "sequences_or_images": (
        r"mask|attention|attn|position|pos_?e|\.pe(?![a-z])|[(n]rows|rows\[|clips"
        r"|flatten\(0,1\)|(?:logits|labels|targets|tags)\.(?:view|reshape)\(-1"
        r"|\(-1,[\w.]{1,40}\),\w{1,40}\.(?:view|reshape)\(-1\)"
    ),
    "images": r"image|img|pixel|patch_?e|unet|resnet|vgg|dice|intersection",
}


class Evidence(NamedTuple):
    """What a wording's conditions are tested against."""

    paths: str  # every file that the call went through
    line: str  # the innermost function and line that are not plumbing
    of_sequences: bool  # whether any frame shows a sign of them
    of_images: bool  # whether they show a sign of images instead


def evidence_in(frames: tuple[Frame, ...]) -> Evidence:
    paths = " ".join(frame.path for frame in frames)
    lines = [frame.code for frame in frames if not _shows("plumbing", frame.path)]
    code = " ".join(lines)
    images = _shows("images", code)
    sequences = (
        _shows("sequence_files", paths)
        or _shows("sequences", code)
        or (_shows("sequences_or_images", code) and not images)
    )
    return Evidence(paths, lines[-1] if lines else "", sequences, images and not sequences)


def _shows(sign: str, text: str) -> bool:
    return re.search(SIGNS[sign], text) is not None
