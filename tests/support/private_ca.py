"""A certificate authority as people make one by hand, and the TLS defaults of Python 3.13 that refuse it."""

import ssl
import subprocess

# As a sitecustomize module, it gives a process of any Python those defaults.
STRICT_DEFAULTS = """
import ssl

def create_default_context(*args, usual=ssl.create_default_context, **options):
    context = usual(*args, **options)
    context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    return context

ssl.create_default_context = create_default_context
"""


class PrivateCa:
    """An authority without a key usage, as `openssl req -x509` makes one, and its certificate for one address."""

    def __init__(self, folder, address="127.0.0.1"):
        folder.mkdir()
        self.pem, self.cert, self.key = folder / "ca.pem", folder / "cert.pem", folder / "key.pem"
        (folder / "names").write_text(f"subjectAltName=IP:{address}")
        new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        for command in (
            f"req -x509 {new_key} -keyout ca.key -out ca.pem -subj /CN=Authority",
            f"req {new_key} -keyout key.pem -out request -subj /CN=Server",
            "x509 -req -in request -CA ca.pem -CAkey ca.key -CAcreateserial -extfile names -out cert.pem",
        ):
            subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert, self.key)
        return context
