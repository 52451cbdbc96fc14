"""The base of the kinds that use a `Seq2Seq`, with its design, tokenizer and decoding options."""

from typing import Any

from zoo._core.errors import UnsupportedError, ZooError
from zoo._core.validation import Fields, record
from zoo.config import Design, ModelConfig
from zoo.decoding.options import DecodingOptions
from zoo.kinds.base import Kind
from zoo.pretrained import tokenizer_file
from zoo.pretrained.checkpoint import Checkpoint, check_weight_count, read_card
from zoo.pretrained.families.base import Family
from zoo.pretrained.folder import Folder


class SequenceKind(Kind):
    config_class = ModelConfig
    converts = True

    def read_design(self, config: Fields) -> Design:
        architecture = config.section("architecture")
        model = ModelConfig.from_stored(architecture.need("config", dict))
        return Design(
            model,
            architecture.need("encoder_block", str),
            architecture.need("decoder_block", str),
            architecture.need("front_end", str) if model.source == "features" else None,
        )

    def read_settings(self, folder: Folder, config: Fields, design: Design) -> dict[str, Any]:
        parts = self.read_own_settings(folder, config, design)
        parts["decoding"] = record(DecodingOptions, config.need("decoding", dict))
        if "tokenizer" not in parts:
            parts["tokenizer"] = tokenizer_file.read(folder, config)
        # Recipes and families write a card, so a folder without one was put together by hand.
        by_hand = not read_card(folder)
        tokenizer_file.check(parts["tokenizer"], design.config, config, by_hand)
        return parts

    def read_own_settings(self, folder: Folder, config: Fields, design: Design) -> dict[str, Any]:
        """Reads the settings that are particular to the kind, which its `settings` wrote."""
        return {}

    def estimate_weights(self, design: Design) -> int:
        config = design.config
        heads = config.num_heads * config.head_dim if config.head_dim else config.hidden_dim
        depth = config.num_encoder_layers + config.num_decoder_layers
        tables = config.vocabulary_size + (config.source_vocabulary_size or 0)
        kernels = sum(width * width * size for width, size, _ in config.convolutions[1:])
        return (tables + depth * (heads + config.intermediate_dim)) * config.hidden_dim + kernels

    def import_checkpoint(self, family: Family, folder: Folder, hf_config: Fields) -> Checkpoint:
        fields = family.config(folder, hf_config)
        try:
            config = ModelConfig(**fields)
        except ZooError as error:
            raise UnsupportedError(error) from None
        parts = family.parts(folder, hf_config)
        tokenizer_file.check(parts["tokenizer"], config, hf_config)
        shared = config.source_vocabulary_size is None
        arrays, fields["tie_output"] = family.read_weights(folder, config.tie_output, shared)
        design = Design(ModelConfig(**fields))
        check_weight_count(arrays, self.estimate_weights(design))
        return Checkpoint(self, design, parts, arrays, family)

    def build_network(self, design: Design) -> Any:
        from zoo._core.private_apis import build_uninitialised
        from zoo.models import Seq2Seq
        from zoo.models.base import find_block, is_builtin_block

        def build() -> Seq2Seq:
            return Seq2Seq.from_config(design.architecture())

        # A user's block may create its weights on its first call, so the rest need real values.
        blocks = (design.encoder_block, design.decoder_block)
        if design.front_end or not all(
            is_builtin_block(find_block(name, object)) for name in blocks
        ):
            return build()
        return build_uninitialised(build)
