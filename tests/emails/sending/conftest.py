from tests.providers.conftest import deliver, post_email, server, set_up

__all__ = ["deliver", "post_email", "server", "set_up"]
