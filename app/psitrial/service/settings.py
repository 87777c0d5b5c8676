"""The service's settings, from environment variables that begin with PSITRIAL_."""

from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PSITRIAL_", env_ignore_empty=True)

    data_dir: Path = Path("psitrial-data")
    database_url: SecretStr | None = None
    database_wait_seconds: float = Field(15, gt=0, le=3_600)
    admin_token: SecretStr | None = None
    metrics_token: SecretStr | None = None
    public_url: str | None = None  # as people's browsers reach the service
    idle_minutes: float = Field(30, ge=1, le=720)
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_name: str = "your institution"
    oidc_only: bool = False
    smtp_host: str | None = None
    smtp_port: int | None = Field(None, ge=1, le=65_535)  # default: the usual one for `smtp_tls`
    smtp_tls: Literal["starttls", "tls", "none"] = "starttls"
    smtp_user: str | None = None
    smtp_password: SecretStr | None = None
    mail_from: str | None = None
    signing_key: SecretStr | None = None  # PEM text
    signing_key_file: Path | None = None
    simulation_workers: PositiveInt | None = None  # default: one per core
    dask_scheduler: str | None = None
