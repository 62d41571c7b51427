"""TLS 1.3 between holders of one shared key.

Python's `ssl` takes no pre-shared key before 3.13. So every node derives the same certificate from the key,
presents it, and trusts no other.
"""

import hashlib
import os
import ssl
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

NAME = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "bench")])
# A new machine's clock may be wrong by years.
VALID_FROM, VALID_UNTIL = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)


def tls_context(key: str, *, server: bool) -> ssl.SSLContext:
    # Anyone may fetch the certificate and try guesses against it. scrypt makes each guess slow.
    seed = hashlib.scrypt(os.fsencode(key), salt=b"bench cluster key", n=2**14, r=8, p=5, dklen=32)
    private = Ed25519PrivateKey.from_private_bytes(seed)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(NAME)
        .issuer_name(NAME)
        .public_key(private.public_key())
        .serial_number(1)
        .not_valid_before(VALID_FROM)
        .not_valid_after(VALID_UNTIL)
        .sign(private, algorithm=None)
        .public_bytes(Encoding.PEM)
    )

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=certificate.decode())
    with os.fdopen(os.memfd_create("bench-tls"), "wb", buffering=0) as file:  # `ssl` reads only from a path
        file.write(certificate + private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context
