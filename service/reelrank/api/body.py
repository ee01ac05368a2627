"""What all request bodies share. Misspelt fields and values of the wrong type are refused, never ignored."""

from typing import Self

from pydantic import BaseModel, ConfigDict


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, text: bytes) -> Self:
        return cls.model_validate_json(text)


def example(**body: object) -> ConfigDict:
    return ConfigDict(json_schema_extra=lambda schema: schema.update({"examples": [body]}))
