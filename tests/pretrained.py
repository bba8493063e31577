"""Tiny Hugging Face models and tokenizers, made here so that no test needs the network."""

import io
from functools import cache

import torch
import transformers
from samples import prose
from sentencepiece import SentencePieceTrainer
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

END_TEXT, CONTEXT, VOCABULARY = "<|endoftext|>", 64, 420
SIZES = {"vocab_size": VOCABULARY, "hidden_size": 16, "num_hidden_layers": 3}
ATTENTION = SIZES | {"num_attention_heads": 4, "max_position_embeddings": CONTEXT}
GATED = ATTENTION | {"intermediate_size": 24, "num_key_value_heads": 2, "pad_token_id": None}
ARCHITECTURES = {
    "gpt2": ATTENTION,
    "llama": GATED,
    "mistral": GATED | {"sliding_window": 5},
    "phi3": GATED,  # Its gate and up matrices are one.
    "opt": ATTENTION | {"ffn_dim": 24, "word_embed_proj_dim": 16},
    "mamba": SIZES | {"state_size": 4},
    "bert": ATTENTION | {"intermediate_size": 24},
}


@cache
def trained_tokenizer(kind):
    """`byte_level` is like GPT-2's; `metaspace` puts a space before a text, as Llama's does."""
    backend = Tokenizer(models.BPE())
    if kind == "byte_level":
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    else:
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        backend.decoder = decoders.Metaspace(prepend_scheme="first")
        alphabet = [chr(code) for code in range(33, 127)]
    size = {"vocab_size": VOCABULARY - 1, "initial_alphabet": alphabet, "show_progress": False}
    backend.train_from_iterator(prose(), trainers.BpeTrainer(**size))
    backend.add_special_tokens([END_TEXT])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END_TEXT)


def sentencepiece_model(**settings):
    """With the library's defaults, which normalise text and put a space before it."""
    stored, lines = io.BytesIO(), (line for text in prose() for line in text.splitlines())
    SentencePieceTrainer.train(
        sentence_iterator=lines, model_writer=stored, vocab_size=300, minloglevel=2, **settings
    )
    return stored.getvalue()


def save_model(folder, architecture="gpt2", **changes):
    tokenizer = trained_tokenizer("byte_level")
    ends = dict.fromkeys(["bos_token_id", "eos_token_id"], tokenizer.eos_token_id)
    settings = ARCHITECTURES[architecture] | ends | changes
    config = transformers.AutoConfig.for_model(architecture, **settings)
    network = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return network.eval()
