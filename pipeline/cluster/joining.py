"""Join a Dask cluster that is already running, with TLS if its address asks for that."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from distributed import Client, Security

from pipeline.cluster.tls import dask_setup
from pipeline.errors import InputError, JobError

_CONNECT_SECONDS = 10
TLS_KEYS = ("ca_file", "cert", "key")


@contextmanager
def joined(address: str, tls: Mapping[str, str] | None) -> Iterator[Client]:
    """Connect to the scheduler at `address`. `tls` has the paths of the certificates."""
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, security=_security(address, tls))
    except ValueError as error:
        raise InputError(f"--scheduler {address}: {error}. Give tcp://HOST:PORT.") from None
    except OSError as error:
        if "tls" in address and not isinstance(error.__cause__, TimeoutError):
            raise JobError(
                f"No scheduler at {address} could be reached with these certificates: "
                f"{str(error.__cause__ or error).rstrip('.')}. Check that it is up, and that "
                "one authority signed its certificate and yours."
            ) from None
        raise JobError(
            f"No scheduler answered at {address} within {_CONNECT_SECONDS} s. "
            "Start one with `dask scheduler`, or leave out --scheduler."
        ) from None
    try:
        yield client
    finally:
        with suppress(TimeoutError, OSError):  # the scheduler may be lost
            client.close(timeout=2)


def _security(address: str, tls: Mapping[str, str] | None) -> Security | None:
    """Load TLS certificates, from the cluster file or else from Dask's own configuration."""
    if not address.startswith("tls://"):
        return None
    dask_setup()
    try:
        ca_file, cert, key = ((tls or {}).get(name) for name in TLS_KEYS)
        given = {"tls_ca_file": ca_file, "tls_client_cert": cert, "tls_client_key": key}
        security = Security(require_encryption=True, **given if tls else {})
        if security.get_connection_args("client")["ssl_context"]:
            return security
        cause = "they are not all named"
    except OSError as error:
        cause = error.strerror or str(error)
    raise InputError(
        f"Cannot load the certificates for {address}: {cause}. Give a cluster file "
        f"with the paths of {', '.join(TLS_KEYS)} under tls, as cluster/hosts.yaml has."
    )
