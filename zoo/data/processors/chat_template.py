"""Tokenises a conversation with a model's Jinja chat template."""

import datetime
import functools
import json
import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from zoo._core.errors import ZooError, first_line
from zoo.config import ModelConfig
from zoo.data.tokenizers.byte_pairs import BytePairTokenizer

Message = Mapping[str, str]  # a "role" and its "content"


def conversation_ids(
    template: str, messages: Sequence[Message], tokenizer: BytePairTokenizer, config: ModelConfig
) -> list[int]:
    """Returns the prompt for the next reply. Only the template can produce special tokens."""
    special, mark = _special(tokenizer), _new_mark()

    def as_text(content: str) -> str:  # A mark inside a special token keeps it plain text.
        return special.sub(lambda found: found[0][0] + mark + found[0][1:], content)

    guarded = [{"role": x["role"], "content": as_text(x["content"])} for x in messages]
    return _ids(_rendered(template, guarded, tokenizer, config), tokenizer, mark)


def single_turn(
    template: str, tokenizer: BytePairTokenizer, config: ModelConfig
) -> list[list[int]]:
    """Returns the tokens before and after the text of a conversation's first message."""
    mark = _new_mark()
    sides = _rendered(template, [{"role": "user", "content": mark}], tokenizer, config).split(mark)
    if len(sides) != 2:
        raise ZooError("the model's chat template must include the user's text exactly once")
    return [_ids(side, tokenizer, mark) for side in sides]


def _special(tokenizer: BytePairTokenizer) -> re.Pattern:
    names = sorted(tokenizer.special, key=len, reverse=True)
    return re.compile(f"({'|'.join(map(re.escape, names)) or '(?!)'})")


def _ids(text: str, tokenizer: BytePairTokenizer, mark: str) -> list[int]:
    ids: list[int] = []
    for number, part in enumerate(_special(tokenizer).split(text)):
        ids += [tokenizer.special[part]] if number % 2 else tokenizer.encode(part.replace(mark, ""))
    return ids


def _rendered(
    template: str, messages: Sequence[Message], tokenizer: BytePairTokenizer, config: ModelConfig
) -> str:
    def refuse(message: str) -> NoReturn:
        raise ValueError(message)

    environment = _environment()
    try:
        return environment.from_string(template).render(
            messages=messages,
            tools=None,
            documents=None,
            add_generation_prompt=True,
            bos_token=tokenizer.piece(config.begin_id),
            eos_token=tokenizer.piece(config.end_id),
            raise_exception=refuse,
            strftime_now=datetime.datetime.now().strftime,
        )
    except Exception as error:  # A template is a program, and can raise anything.
        raise ZooError(f"the model's chat template fails: {first_line(error):.200}") from None


@functools.cache
def _environment() -> Any:
    """Returns Jinja's sandbox, with what transformers adds to the language."""
    from jinja2 import ext, nodes, sandbox  # slow to import

    class Generation(ext.Extension):
        """`{% generation %}` marks the assistant's text for training, and changes no output."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: Any) -> nodes.Node:
            next(parser.stream)
            return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))

    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[ext.loopcontrols, Generation]
    )
    # Jinja's own filter escapes its output for HTML.
    environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    return environment


def _new_mark() -> str:
    """Returns a marker that no user can guess. It is digits, which template filters preserve."""
    return str(secrets.randbits(128))
