"""The WSGI application, for a server other than our own."""

import os

import django

from notifykit.core.server.bridge import Application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "notifykit.settings")
django.setup(set_prefix=False)

application = Application()
