"""The `notifykit` command: Django's command line, with our settings."""

import gc
import os
import sys
from importlib import import_module

from django.core.management import execute_from_command_line

from notifykit import __version__
from notifykit.environment import BadSetting

SETTINGS = "notifykit.settings"


def main() -> None:
    arguments = sys.argv[1:]
    if arguments in (["version"], ["--version"]):
        print(__version__)
        return
    if arguments and not arguments[0].startswith("-"):
        arguments[0] = arguments[0].replace("-", "_")  # Commands are modules, and rotate-keys reads better.
    if arguments[:1] == ["demo"]:
        os.environ["NOTIFYKIT_ENV_FILE"] = os.devnull  # It uses no real setting, so a bad one must not stop it.
    os.environ["DJANGO_SETTINGS_MODULE"] = SETTINGS
    gc.set_threshold(100_000)  # Imports make almost no garbage, and looking for it takes a sixth of the start.
    try:
        import_module(SETTINGS)  # Django would report a bad setting late, or with a traceback.
        execute_from_command_line(["notifykit", *arguments])
    except BadSetting as error:
        if arguments[:1] == ["doctor"]:  # Nothing else can be checked without the settings.
            print(f"FAIL  Settings: {error}\n      Fix: Correct that in the environment or .env, and run this again.")
            sys.exit(1)
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
