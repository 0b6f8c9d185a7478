"""Made-up credentials and browsers, which have the right form but are known to no service."""

import secrets
from base64 import urlsafe_b64encode
from typing import Any

from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

TWILIO = {"accountSid": "AC" + "0" * 32, "authToken": "not-a-real-token", "from": "+12025550100"}


def new_service_account() -> dict[str, str]:
    key = rsa.generate_private_key(65537, 2048).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return {"project_id": "example-shop", "client_email": "push@shop.example", "private_key": key.decode()}


def new_subscription(endpoint: str) -> dict[str, Any]:
    point = (
        ec.generate_private_key(ec.SECP256R1()).public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
    )
    keys = {"p256dh": point, "auth": secrets.token_bytes(16)}
    return {"endpoint": endpoint, "keys": {name: urlsafe_b64encode(key).decode() for name, key in keys.items()}}
