import socket
import ssl
from contextlib import suppress

import pytest
from distributed import Security

from pipeline.cluster.tls import SeparateSocket


def connected(security):
    """Give both ends of a TLS connection, which do not block."""
    ends = []
    contexts = security.get_listen_args("scheduler"), security.get_connection_args("client")
    for own, arguments, is_server in zip(socket.socketpair(), contexts, (True, False), strict=True):
        own.setblocking(False)
        (context := arguments["ssl_context"]).sslsocket_class = SeparateSocket
        ends.append(context.wrap_socket(own, is_server, do_handshake_on_connect=False))
    for end in ends * 4:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return ends


def test_a_broken_connection_breaks_no_other():
    security = Security.temporary()
    (broken, peer), (sound, other) = connected(security), connected(security)
    peer.close()
    with pytest.raises((ConnectionError, ssl.SSLError)):
        broken.send(b"lost")
    with pytest.raises(ssl.SSLWantReadError):
        sound.recv(4)
    other.send(b"kept")
    assert sound.recv(4) == b"kept"
    for end in broken, sound, other:
        end.close()
