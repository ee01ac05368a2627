"""The server's settings. Each is read from REELRANK_<NAME>, and the descriptions are the reference."""

from pathlib import Path
from typing import Literal, TypeVar

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from reelrank.errors import ConfigError


class _Environment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="REELRANK_", env_ignore_empty=True, frozen=True)


class Limits(_Environment):
    max_batch: int = Field(10_000, ge=1, description="Most candidates, instances or events in a request.")
    max_k: int = Field(1000, ge=10, description="Largest `k`.")
    max_id_length: int = Field(256, ge=1, description="Most characters in an id or a feature value.")
    max_body_bytes: int = Field(4 * 2**20, ge=1, description="Largest request body.")


class Settings(Limits):
    home: Path = Field(Path(".reelrank"), description="Holds the registry and the embedded store.")
    models: str | None = Field(None, description="Folder or `s3://` URL of the registry, if not in `home`.")
    redis_url: SecretStr | None = Field(None, description="Use this Redis in place of the embedded store.")
    take_over: bool = Field(False, description="Use the store even if it is another deployment's.")
    host: str = Field("127.0.0.1", description="Address to listen on.")
    port: int = Field(8000, ge=0, le=65535, description="Port to listen on.")
    workers: int = Field(1, ge=1, description="Worker processes; give each a core.")
    provider: Literal["auto", "cpu", "cuda"] = Field("auto", description="Where candidates are scored.")
    threads: int = Field(1, ge=1, description="onnxruntime threads per worker.")
    read_keys: SecretStr = Field(SecretStr(""), description="Comma-separated API keys that may read.")
    write_keys: SecretStr = Field(SecretStr(""), description="Comma-separated API keys that may write.")
    event_keys: SecretStr = Field(
        SecretStr(""), description="Comma-separated API keys that a web page may hold."
    )
    event_key_rate: float = Field(
        500, gt=0, description="Events a second that a worker takes from event keys."
    )
    event_key_backlog: int = Field(
        2_000_000, ge=1, description="Entries not yet archived at which event keys are refused."
    )
    public_rate: float = Field(500, gt=0, description="Lists a second that a worker ranks for event keys.")
    token_secret: SecretStr = Field(
        SecretStr(""), description="Signs the tokens of signed-in users. At least 32 characters."
    )
    image_origins: str = Field("", description="Comma-separated origins of the console's images of items.")
    cors_origins: str = Field("", description="Comma-separated origins whose pages may call the API.")
    allowed_hosts: str = Field("", description="Comma-separated host names that the server answers to.")
    allow_no_keys: bool = Field(False, description="Listen beyond loopback without any API key.")
    store_timeout: float = Field(
        0.15, gt=0, description="Seconds that a read waits for Redis before the reply is `degraded`."
    )
    max_in_flight: int = Field(
        128, ge=1, description="Requests that a worker works on at once; others wait a second."
    )
    max_heavy: int = Field(32, ge=1, description="Large requests that a worker holds before it answers 503.")
    client_timeout: float = Field(
        30, gt=0, description="Seconds that a client has to send a request, or to take a reply."
    )
    drain_seconds: int = Field(2, ge=0, description="How long a stopping worker still takes new requests.")
    access_log: bool = Field(True, description="Write a JSON line per request.")


S = TypeVar("S", bound=_Environment)


def read(kind: type[S]) -> S:
    try:
        return kind()
    except ValidationError as error:
        problems = (f"REELRANK_{str(one['loc'][0]).upper()}: {one['msg']}" for one in error.errors())
        raise ConfigError("; ".join(problems)) from None
