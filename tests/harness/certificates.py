"""A certificate authority for one test, made with the `openssl` command."""

import ssl
from dataclasses import dataclass
from pathlib import Path

from harness import programs

_NEW = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-config", "/dev/null", "-utf8"]
_KEYS = {"ec": ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"], "rsa": ["-newkey", "rsa:2048"]}


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path
    # The key and then the certificate: what Kafka calls a PEM keystore.
    keystore: Path


class Authority:
    def __init__(self, folder: Path, name: str = "authority") -> None:
        self._folder = folder / name
        self._folder.mkdir(parents=True)
        self.certificate, self._key = self._folder / "ca.crt", self._folder / "ca.key"
        extensions = ["-addext", "basicConstraints=critical,CA:TRUE", "-addext", "keyUsage=critical,keyCertSign"]
        files = ["-keyout", self._key, "-out", self.certificate]
        programs.run(*_NEW, *_KEYS["ec"], "-subj", f"/CN={name}", *extensions, *files)

    def issue(self, name: str, subject: str = "", hosts: str = "IP:127.0.0.1", kind: str = "ec") -> Identity:
        """A certificate for a server or a client, whose subject is `CN=name` unless another is given."""
        made = Identity(*(self._folder / f"{name}.{suffix}" for suffix in ("crt", "key", "pem")))
        signer = ["-CA", self.certificate, "-CAkey", self._key, "-addext", f"subjectAltName={hosts}"]
        files = ["-keyout", made.key, "-out", made.certificate]
        programs.run(*_NEW, *_KEYS[kind], "-subj", subject or f"/CN={name}", *signer, *files)
        made.keystore.write_text(made.key.read_text() + made.certificate.read_text())
        return made

    def context(self, shown: Identity | None = None) -> ssl.SSLContext:
        """A client that trusts this authority alone."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.certificate)
        if shown:
            context.load_cert_chain(shown.keystore)
        return context
