from tests.support.emails import deliver, post_email, server, set_up

__all__ = ["deliver", "post_email", "server", "set_up"]
