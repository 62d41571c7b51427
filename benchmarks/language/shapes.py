"""The shapes of the Llama and OPT language models, and a model of random weights in any of them."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import AfterValidator
from transformers import (
    AttentionInterface,
    LlamaConfig,
    LlamaForCausalLM,
    OPTConfig,
    OPTForCausalLM,
    PreTrainedModel,
)
from transformers.integrations.sdpa_attention import sdpa_attention_forward

# Under its usual name, transformers searches the inputs for padding and packed sequences on every call, and
# the host waits for the answer. Under a name of our own it makes no mask, and the kernel is simply causal.
# That is right for whole unpadded sequences, and for one new token after a cache.
UNPADDED_ATTENTION = "unpadded_sdpa"
AttentionInterface.register(UNPADDED_ATTENTION, sdpa_attention_forward)

LLAMA_2_ROPE = {"rope_type": "default", "rope_theta": 10_000.0}
LLAMA_3_1_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500_000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}


@dataclass(frozen=True, kw_only=True)
class Llama:
    layers: int
    width: int
    feed_forward: int
    heads: int
    key_value_heads: int
    vocabulary: int
    positions: int
    rope: dict[str, Any]

    def build(self) -> PreTrainedModel:
        shape = LlamaConfig(
            num_hidden_layers=self.layers,
            hidden_size=self.width,
            intermediate_size=self.feed_forward,
            num_attention_heads=self.heads,
            num_key_value_heads=self.key_value_heads,
            vocab_size=self.vocabulary,
            max_position_embeddings=self.positions,
            rope_parameters=dict(self.rope),
            rms_norm_eps=1e-5,
            use_cache=False,
            attn_implementation=UNPADDED_ATTENTION,
        )
        return LlamaForCausalLM(shape)


@dataclass(frozen=True, kw_only=True)
class Opt:
    layers: int
    width: int
    heads: int
    vocabulary: int = 50_272
    positions: int = 2048

    def build(self) -> PreTrainedModel:
        shape = OPTConfig(
            num_hidden_layers=self.layers,
            hidden_size=self.width,
            word_embed_proj_dim=self.width,
            ffn_dim=4 * self.width,
            num_attention_heads=self.heads,
            vocab_size=self.vocabulary,
            max_position_embeddings=self.positions,
            use_cache=False,
            attn_implementation=UNPADDED_ATTENTION,
        )
        return OPTForCausalLM(shape)


LLAMA_2_7B = Llama(
    layers=32,
    width=4096,
    feed_forward=11_008,
    heads=32,
    key_value_heads=32,
    vocabulary=32_000,
    positions=4096,
    rope=LLAMA_2_ROPE,
)
LLAMA_3_1_8B = Llama(
    layers=32,
    width=4096,
    feed_forward=14_336,
    heads=32,
    key_value_heads=8,
    vocabulary=128_256,
    positions=131_072,
    rope=LLAMA_3_1_ROPE,
)
SHAPES: dict[str, Llama | Opt] = {
    "llama-2-7b": LLAMA_2_7B,
    "llama-3.1-8b": LLAMA_3_1_8B,
    "llama-3.1-70b": replace(LLAMA_3_1_8B, layers=80, width=8192, feed_forward=28_672, heads=64),
    "llama-tiny": replace(
        LLAMA_3_1_8B, layers=2, width=64, feed_forward=128, heads=4, key_value_heads=2, vocabulary=256
    ),
    "opt-1.3b": Opt(layers=24, width=2048, heads=32),
    "opt-6.7b": Opt(layers=32, width=4096, heads=32),
    "opt-tiny": Opt(layers=2, width=64, heads=4, vocabulary=256, positions=128),
}


def _known(name: str) -> str:
    if name not in SHAPES:
        raise ValueError(f"the shapes are {', '.join(SHAPES)}")
    return name


ShapeName = Annotated[str, AfterValidator(_known)]


def check_length(name: str, tokens: int) -> None:
    """For a config's validator: on a GPU, a position beyond OPT's table is an unreadable kernel assertion."""
    if tokens > SHAPES[name].positions:
        raise ValueError(f"{name} takes at most {SHAPES[name].positions} tokens, not {tokens}")
