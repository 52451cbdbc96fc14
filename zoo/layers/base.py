"""The base of our layers, which supports masking and derives `get_config` from `__init__`."""

import inspect
from typing import Any, Self

import keras

register = keras.saving.register_keras_serializable(package="zoo")


class Layer(keras.layers.Layer):
    """A layer whose config is the arguments that it was made with, a subclass's own included."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        layer = super().__new__(cls, *args, **kwargs)
        # `BoundArguments` is opaque to Keras, which would track a layer inside a plain dict.
        arguments = inspect.signature(cls.__init__).bind_partial(None, *args, **kwargs)
        object.__setattr__(layer, "_arguments", arguments)
        return layer

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.supports_masking = True

    def get_config(self) -> dict[str, Any]:
        config: dict[str, Any] = {}
        for name, value in list(self._arguments.arguments.items())[1:]:
            kind = self._arguments.signature.parameters[name].kind
            if kind is inspect.Parameter.VAR_POSITIONAL:
                # `*args` were passed to a parent's constructor, which knows their names.
                config.update(zip(self._inherited_parameters(config), value, strict=False))
            else:
                config.update(value if kind is inspect.Parameter.VAR_KEYWORD else {name: value})
        return keras.saving.serialize_keras_object(config) | keras.layers.Layer.get_config(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))

    def _inherited_parameters(self, taken: dict[str, Any]) -> list[str]:
        for parent in type(self).__mro__:
            spec = inspect.getfullargspec(parent.__init__)  # type: ignore[misc]
            if spec.varargs is None:
                return [name for name in spec.args[1:] if name not in taken]
        return []
