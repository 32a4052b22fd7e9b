"""Our own `resources`."""

from pydantic import Field

from discovery.config.section import Section
from discovery.config.values import AbsolutePath, Domain, Glob, Name, Permissions, Shares


class Match(Section):
    path: Glob


class NativeResource(Section):
    name: Name
    domain: Domain | None = None
    match: Match
    shares: Shares = 1
    container_path: AbsolutePath | None = Field(None, alias="containerPath")
    permissions: Permissions = "rw"
