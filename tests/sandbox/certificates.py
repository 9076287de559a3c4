"""A throw-away certificate authority, and a server certificate for the loopback address."""

import datetime
import ipaddress
import pathlib
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

# A real pod of the node tier finds the API server at the second, the Service `kubernetes`.
_ADDRESSES = ("127.0.0.1", "10.96.0.1")


class Certificates(NamedTuple):
    authority: pathlib.Path
    certificate: pathlib.Path
    key: pathlib.Path


def issue(folder, name, host=None, *, key_usage=True):
    """Write the three files. `host` is a DNS name. Python 3.13 is strict about `key_usage`."""
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    issuer = f"{name} authority"
    signing_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    addresses = [x509.IPAddress(ipaddress.ip_address(address)) for address in _ADDRESSES]
    names = x509.SubjectAlternativeName([x509.DNSName(host)] if host else addresses)
    files = Certificates(*(folder / f"{name}{end}" for end in ("-ca.crt", ".crt", ".key")))
    files.authority.write_bytes(
        _sign(
            issuer,
            authority_key,
            issuer,
            authority_key,
            [x509.BasicConstraints(ca=True, path_length=None), *[signing_only] * key_usage],
        )
    )
    files.certificate.write_bytes(_sign(name, key, issuer, authority_key, [names]))
    files.key.write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    return files


def _sign(subject, key, issuer, issuer_key, extensions):
    now = datetime.datetime.now(datetime.timezone.utc)
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string(f"CN={issuer}"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={subject}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - datetime.timedelta(days=1),
        not_valid_after=now + datetime.timedelta(days=30),
    )
    for extension in (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()),
        *extensions,
    ):
        builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
    return builder.sign(issuer_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
