"""Continues a text with a decoder that was tuned for ranges, always taking the likeliest token.

    foresee tune model.onnx --dim batch_size=1 --dim sequence_length=1..256 --dim past_sequence_length=0..511 -o out
    python generate.py out tokenizer.json "Once upon a time"

The file is a decoder with a cache as Optimum exports it, such as SmolLM2 or distilgpt2. It needs
`pip install "tokenizers>=1"`.
"""

import argparse
from collections.abc import Iterator, Sequence

import numpy as np

import foresee


def generate(network: foresee.TunedNetwork, prompt: Sequence[int], count: int) -> Iterator[int]:
    decoder = foresee.Decoder(network)
    tokens = list(prompt)
    for _ in range(count):
        seen = len(decoder)
        inputs = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, seen + len(tokens)), np.int64),
            "position_ids": seen + np.arange(len(tokens))[None],
        }
        logits, *_ = decoder.step({port.name: inputs[port.name] for port in decoder.inputs})
        tokens = [int(logits[0, -1].argmax())]
        yield tokens[0]


def main() -> None:
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", help="the output of `foresee tune`")
    parser.add_argument("tokenizer", help="the model's tokenizer.json")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=48, help="how many to add")
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_file(arguments.tokenizer).compile()
    prompt = list(tokenizer.encode(arguments.prompt).ids)
    print(tokenizer.decode([*prompt, *generate(foresee.TunedNetwork(arguments.folder), prompt, arguments.tokens)]))


if __name__ == "__main__":
    main()
