"""The service's settings, from environment variables that begin with PSITRIAL_."""

from pathlib import Path

from pydantic import Field, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PSITRIAL_", env_ignore_empty=True)

    data_dir: Path = Path("psitrial-data")
    database_url: SecretStr | None = None
    database_wait_seconds: float = Field(15, gt=0, le=3_600)
    admin_token: SecretStr | None = None
    metrics_token: SecretStr | None = None
    signing_key: SecretStr | None = None  # PEM text
    signing_key_file: Path | None = None
    simulation_workers: PositiveInt | None = None  # default: one per core
    dask_scheduler: str | None = None
