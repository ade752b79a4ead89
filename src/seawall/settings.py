"""What a user can say about their network, in `seawall.toml`. None of it is needed to start."""

import tomllib
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, IPvAnyNetwork, ValidationError, field_validator

from seawall.errors import SeawallError

DEFAULT_FILE = Path("seawall.toml")
Section = TypeVar("Section", bound=BaseModel)


class Strict(BaseModel):
    """A misspelt key is an error, never a setting that silently does nothing."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Expected(Strict):
    """The user's own load test or scanner. What it does is a notice, until the entry expires."""

    name: str
    sources: list[IPvAnyNetwork] = Field(min_length=1)
    until: datetime

    @field_validator("until", mode="before")
    @classmethod
    def _through_the_day(cls, value: Any) -> Any:
        return datetime.combine(value + timedelta(1), time()) if type(value) is date else value

    @field_validator("until")
    @classmethod
    def _in_utc(cls, value: datetime) -> datetime:
        return value if value.tzinfo else value.replace(tzinfo=UTC)


class Deployment(Strict):
    """What stands behind the traffic, where the records cannot show it."""

    balancer: bool = False
    cdn: bool = False
    gateway: bool = False
    nat: bool = False
    requests_per_instance: float | None = Field(default=None, gt=0)
    """A second. Setting it says that an autoscaler adds instances with load."""
    workers_per_instance: int = Field(default=4, gt=0)
    scale_in_minutes: int = Field(default=15, gt=0)


class Waf(Strict):
    """The AWS WAF web ACL to which rules are applied."""

    web_acl: str | None = None
    """Its name, or its ARN, which also gives the scope and the region."""
    scope: Literal["REGIONAL", "CLOUDFRONT"] = "REGIONAL"
    region: str | None = None


class Settings(Strict):
    protect: list[IPvAnyNetwork] = []
    proxies: list[IPvAnyNetwork] = []
    allow: list[IPvAnyNetwork] = []
    """Never blocked, whatever they do."""
    timezone: str = "UTC"
    log_format: str | None = None
    prices: str = "aws"
    deployment: Deployment = Deployment()
    expected: list[Expected] = []
    waf: Waf = Waf()

    def for_reading(self) -> dict[str, Any]:
        return {
            "proxies": list(map(str, self.proxies)),
            "timezone": self.timezone,
            "log_format": self.log_format,
        }


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SeawallError(f"{path}: {str(error.strerror).lower()}") from error
    except ValueError as error:
        raise SeawallError(f"{path}: not valid TOML: {error}") from error


def validated(model: type[Section], values: dict[str, Any], origin: object) -> Section:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].lower()}" for fault in error.errors())
        raise SeawallError(f"{origin}: {'; '.join(faults)}") from error


def load(path: Path | None = None) -> Settings:
    """The named file, or else `seawall.toml` in the current folder if there is one."""
    if path is None and not DEFAULT_FILE.exists():
        return Settings()
    path = path or DEFAULT_FILE
    settings = validated(Settings, read_toml(path), path)
    beside = path.parent / settings.prices
    return settings.model_copy(update={"prices": str(beside)}) if beside.is_file() else settings
