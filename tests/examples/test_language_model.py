"""Each word is a token of its own and occurs once, so the tokens tell what the ranks trained on."""

import gzip
import json
import re
import sys
from compression import zstd

from support.processes import EXAMPLES, on_gloo, run

DOCUMENTS = 120  # in each source
WORDS = 8  # at most, in a document
END = 2 * DOCUMENTS * WORDS


def words_of(document):
    return range(document * WORDS, document * WORDS + document * 5 % WORDS)


def write_sources(folder):
    for number, (suffix, compress) in enumerate([("gz", gzip.compress), ("zst", zstd.compress)]):
        (folder / suffix).mkdir()
        for shard in range(3):
            documents = range(number * DOCUMENTS + shard, (number + 1) * DOCUMENTS, 3)
            texts = [" ".join(map(str, words_of(each))) for each in documents]
            lines = "\n".join(json.dumps({"text": text}) for text in texts)
            (folder / suffix / f"{shard}.jsonl.{suffix}").write_bytes(compress(lines.encode()))
    model = {"type": "WordLevel", "vocab": {str(n): n for n in range(END)}, "unk_token": "0"}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer | {"model": model}))


def test_pretraining_resumes_at_another_number_of_ranks(tmp_path):
    write_sources(tmp_path)

    def train(ranks, steps, *flags):
        launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        script = [EXAMPLES / "language_model.py", "gz", "zst/*.jsonl.zst", f"--steps={steps}"]
        script += ["--tokenizer=tokenizer.json", f"--end-of-text={END}", "--context=9"]
        command = [sys.executable, *launcher, f"--nproc-per-node={ranks}", *script, *flags]
        output = run([*command, "--print-tokens"], cwd=tmp_path, **on_gloo()).stdout
        assert f"step {steps}: loss" in output
        return [
            token for line in re.findall(r"tokens (\[.*?\])", output) for token in json.loads(line)
        ]

    first, second = train(2, 4), train(1, 24, "--remix")
    assert (len(first), len(second)) == (2 * 4 * 40, 20 * 40)
    # The lone rank ends the lap that the two began, before it starts another.
    lap = [word for each in range(2 * DOCUMENTS) for word in words_of(each)]
    assert sorted([token for token in first + second if token != END][: len(lap)]) == lap
