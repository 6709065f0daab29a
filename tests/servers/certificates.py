"""A throwaway certificate authority, and one certificate for 127.0.0.1 that servers and clients share."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Certificates:
    def __init__(self, folder):
        self.ca, self.cert, self.key = (folder / f"{name}.pem" for name in ("ca", "cert", "key"))
        ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        signs_certificates = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
        authority = x509.BasicConstraints(ca=True, path_length=None)
        loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
        self.ca.write_bytes(_sign("CN=authority", ca_key, ca_key, [authority, signs_certificates]))
        self.cert.write_bytes(_sign("CN=loopback", key, ca_key, [loopback]))
        self.key.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))


def _sign(subject, key, ca_key, extensions):
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=authority"),
        subject_name=x509.Name.from_rfc4514_string(subject),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=(now - timedelta(days=1)).replace(tzinfo=None),
        not_valid_after=(now + timedelta(days=1)).replace(tzinfo=None),
    )
    for extension in (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
        *extensions,
    ):
        builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    return builder.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM)
