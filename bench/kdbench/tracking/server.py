"""A team's tracking server. It may be down, and its address may hold a password."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import unquote

from kdbench.errors import UserError

URI_VARIABLE = "MLFLOW_TRACKING_URI"
# With MLflow's defaults, one call to a server that is down blocks for four minutes.
IMPATIENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}
CREDENTIALS = re.compile(r"(?:(?<=://)|^(?!.*://)).*@")


class Unreachable(UserError):
    pass


@dataclass(frozen=True)
class Server:
    uri: str = field(repr=False)

    @classmethod
    def at(cls, uri: str | None) -> "Server | None":
        """The one at `uri`, else at $MLFLOW_TRACKING_URI. Empty text means none."""
        chosen = os.environ.get(URI_VARIABLE, "") if uri is None else uri
        return cls(chosen.strip()) if chosen.strip() else None

    def __str__(self) -> str:
        return CREDENTIALS.sub("", self.uri).partition("?")[0]

    @property
    def stores_files(self) -> bool:
        """A bare database does not."""
        return self.uri.startswith(("http://", "https://", "databricks"))

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Whatever goes wrong on the way there is one error, which holds no credentials."""
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            cause = self._redacted(str(error)).partition("\n")[0]
            if "Max retries exceeded" in cause:
                cause = "it does not answer"
            raise Unreachable(f"The tracking server {self} cannot be used: {cause:.300}.") from None

    def _redacted(self, text: str) -> str:
        found = CREDENTIALS.search(self.uri)
        credentials = found[0] if found else ""
        secrets = [credentials, credentials[:-1].split(":", 1)[-1], self.uri.partition("?")[2]]
        for secret in filter(None, secrets):
            text = text.replace(secret, "").replace(unquote(secret), "")
        return text
