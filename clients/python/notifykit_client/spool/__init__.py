from notifykit_client.spool.queue import Entry
from notifykit_client.spool.spool import Spool

__all__ = ["Entry", "Spool"]
